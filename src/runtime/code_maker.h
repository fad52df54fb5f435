// Turns source into the code that a device loads: from the disk cache where it can, and else by compiling.
#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "backend/backend.h"
#include "support/fork.h"

namespace surefuse::runtime {

/// Any number of threads may use one at once. The compiler is looked for only when it is first needed.
class CodeMaker {
 public:
  explicit CodeMaker(const backend::Device& device) : device_(device) {}

  struct Made {
    std::string code;
    bool from_cache = false;
  };
  /// For a source that includes nothing. Trouble with the cache costs only a warning and time.
  Made find_or_compile(const std::string& name, const std::string& source);

  /// Leaves the cache alone.
  std::string compile(const std::string& name, const std::string& source);

 private:
  const backend::Compiler& compiler();
  std::string compiler_identity();

  const backend::Device& device_;
  Mutex mutex_;  // for the two below
  std::unique_ptr<backend::Compiler> compiler_;
  std::string compiler_identity_;
};

}  // namespace surefuse::runtime
