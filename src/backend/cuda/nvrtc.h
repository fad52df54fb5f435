// NVRTC 12.1 or later, found and opened at run time.
#pragma once

#include <string>
#include <vector>

#include "backend/rtc.h"

namespace surefuse::backend {

/// Any number of threads may use one at once.
class Nvrtc {
 public:
  /// Takes the file that `SUREFUSE_NVRTC` names. Otherwise it looks in the process, on the loader's path, in
  /// a CUDA toolkit and in Python environments, for the first whose code this machine's driver takes and that
  /// best knows the compute capability, such as 90. Throws an `Error` that says how to get one.
  explicit Nvrtc(int capability = 0);

  /// Such as "13.0".
  std::string version() const;
  /// Such as 1300.
  int version_number() const;
  const std::string& path() const;
  /// The latest compute capability that it knows and that is not after this one; 0 if there is none.
  int nearest_capability(int capability) const;

  struct Result {
    std::string ptx;
    std::string cubin;  // empty if the architecture asked for is a virtual one, such as "compute_90"
    std::string log;
  };

  /// Throws an `Error` that holds the log if the source or a flag is refused.
  Result compile(const std::string& file_name, const std::string& source,
                 const std::vector<std::string>& flags) const;

 private:
  explicit Nvrtc(const std::string& path);
  static Nvrtc choose(int capability);

  Rtc rtc_;
  int major_ = 0;
  int minor_ = 0;
};

}  // namespace surefuse::backend
