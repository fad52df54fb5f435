// The `KERNEL.json` beside a hand-written kernel, which says how to launch it. `emit` writes the first one.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "files/json_fwd.h"
#include "graph/expr.h"
#include "runtime/generated_kernel.h"

namespace surefuse::runtime {

constexpr int kLaunchFileVersion = 1;

/// In these expressions, symbol i is the value of parameter i.
struct LaunchFile {
  struct Step {
    backend::Entry entry;
    std::optional<std::array<graph::Expr, 3>> grid;  // without one, the generated kernel's
  };
  std::vector<Step> steps;                   // the preparing launches, then the kernel itself
  std::optional<graph::Expr> scratch_bytes;  // behind one more pointer, after the other parameters
};

/// Throws an `Error` if the file is damaged, or was written for other parameters.
LaunchFile read_launch_file(const files::Json& json, const GeneratedKernel& kernel);

/// The one with the stem of a replacement's path. Without it, the replacement is launched as `kernel` is.
LaunchFile launch_file_beside(const std::string& path, const GeneratedKernel& kernel);

}  // namespace surefuse::runtime
