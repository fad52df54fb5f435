// Reads what `--input` gives.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/command.h"
#include "graph/program.h"
#include "reference/host_tensor.h"

namespace surefuse::cli {

struct GivenInputs {
  /// One entry for each of the program's inputs, with its dtype; shapes are not checked here.
  std::vector<std::optional<reference::HostTensor>> tensors;
  bool from_files = false;  // whether any is
};

/// Each option is `NAME=FILE`, `NAME=FILE:TENSOR`, `NAME=NUMBER` or `FILE.safetensors`, which the others
/// override.
GivenInputs read_given_inputs(const graph::Program& program, const std::vector<std::string>& options,
                              const Console& console);

}  // namespace surefuse::cli
