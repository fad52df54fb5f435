// Runs one dumped launch again, on what it read the first time.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/observe/capture.h"

namespace surefuse::runtime {

/// It must not outlive the device.
class Replay {
 public:
  /// Loads the generated kernel that the dump holds, or `replacement`, and lays the arguments out as they
  /// were: with the same strides, alignment and overlaps. Throws an `Error` if either cannot be done.
  Replay(std::string folder, files::DumpedLaunch launch, const std::optional<std::string>& replacement,
         backend::Device& device);

  /// Throws an `Error` if the kernel faults.
  CapturedLaunch run() const;

 private:
  void restore_memories();
  void pack_arguments();

  std::string folder_;
  files::DumpedLaunch launch_;
  backend::Device& device_;
  GeneratedKernel generated_;
  std::unique_ptr<backend::Kernel> kernel_;
  std::map<int, backend::Memory> memories_;
  std::vector<std::byte> parameters_;
  std::vector<backend::Region> regions_;
};

}  // namespace surefuse::runtime
