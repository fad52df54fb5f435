// NVRTC 12 or later, found and opened at run time.
#pragma once

#include <string>
#include <vector>

#include "backend/rtc.h"

namespace surefuse::backend {

/// Any number of threads may use one at once.
class Nvrtc {
 public:
  /// Takes the file that `SUREFUSE_NVRTC` names, or else the first that is already in the process, on the
  /// loader's path, in a CUDA toolkit or in a Python environment. Throws an `Error` that says how to get one.
  Nvrtc();

  /// Such as "13.0".
  std::string version() const;
  /// Such as 1300.
  int version_number() const;
  const std::string& path() const;
  /// Whether it knows a target such as "sm_90".
  bool supports(const std::string& architecture) const;

  struct Result {
    std::string ptx;
    std::string cubin;  // empty if the architecture asked for is a virtual one, such as "compute_90"
    std::string log;
  };

  /// Throws an `Error` that holds the log if the source or a flag is refused.
  Result compile(const std::string& file_name, const std::string& source,
                 const std::vector<std::string>& flags) const;

 private:
  Rtc rtc_;
  int major_ = 0;
  int minor_ = 0;
};

}  // namespace surefuse::backend
