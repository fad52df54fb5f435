// Runs one launch of another program again, from its dump.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "files/dump.h"
#include "intercept/replacement.h"

namespace surefuse::intercept {

class Replay {
 public:
  /// Loads the kernel that the dump holds, or `replacement`, and makes all that its parameters named. Throws
  /// an `Error` if either cannot be done.
  Replay(std::string folder, files::DumpedLaunch launch, const std::optional<std::string>& replacement,
         Gpu& gpu);

  /// Returns what the buffers hold afterwards, by argument. Throws a `CudaError` if the kernel fails.
  std::vector<std::string> run();

 private:
  void load_kernel(const files::InterceptedLaunch& intercepted, bool is_replaced);
  void restore_memories();
  void restore_reference(const files::DumpedArgument& buffer, const files::Reference& reference);
  Texture texture_of(const files::DumpedArgument& buffer, const files::Reference& reference) const;

  std::string folder_;
  files::DumpedLaunch dumped_;
  Gpu& gpu_;
  std::unique_ptr<Module> module_;
  Kernel kernel_;  // with the parameters where the dump has them
  std::optional<Replacement> replacement_;
  Launch launch_;
  std::map<int, Address> memories_;
};

}  // namespace surefuse::intercept
