// A kernel from a file, which runs in place of one of another program's.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "intercept/gpu.h"
#include "runtime/native/launch_file.h"

namespace surefuse::intercept {

/// The names that a file may have to replace the kernel, the most exact first.
std::vector<std::string> names_of(const std::string& symbol);

class Replacement {
 public:
  /// Loads source, PTX, a cubin or a fat binary, and the JSON file of the same stem if there is one. Throws
  /// an `Error` if it does not compile.
  Replacement(const std::string& path, const Kernel& original, Gpu& gpu);

  static bool can_load(const std::string& path);

  /// Takes a launch of the original kernel. Variables of the same name in both modules act as one. Throws an
  /// `Error` if the parameters do not fit.
  void launch(const Launch& original) const;

 private:
  struct SharedVariable {
    Range original;
    Range own;
    bool is_constant;
  };

  void load(const Kernel& original);
  void share_variables(Module& original);
  void launch_steps(const Launch& original) const;

  std::string path_;
  Gpu& gpu_;
  runtime::LaunchFile launches_;
  std::unique_ptr<Module> module_;
  std::vector<Kernel> kernels_;  // one for each step
  std::vector<SharedVariable> variables_;
};

}  // namespace surefuse::intercept
