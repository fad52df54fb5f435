// Gathers what one kernel needs from a file: the functions that it can call, and the variables that they
// name.
#pragma once

#include <optional>
#include <string>

#include "sim/program.h"
#include "sim/ptx/syntax.h"

namespace surefuse::sim {

/// The program points into `file`. Throws an `Error` that names the first instruction which cannot be run.
Program decode_kernel(const ptx::File& file, const std::string& kernel,
                      const std::optional<VariableAddresses>& addresses);

}  // namespace surefuse::sim
