// Reads what `--input` gives.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/program.h"
#include "reference/host_tensor.h"

namespace surefuse::cli {

/// One entry for each of the program's inputs, with its dtype; shapes are not checked here. Each option is
/// `NAME=FILE`, `NAME=NUMBER` or `FILE.safetensors`, and the first two override the last.
std::vector<std::optional<reference::HostTensor>> read_given_inputs(const graph::Program& program,
                                                                    const std::vector<std::string>& options);

}  // namespace surefuse::cli
