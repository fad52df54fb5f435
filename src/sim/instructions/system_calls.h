// The functions that the CUDA driver gives to kernels: `vprintf` and `__assertfail`.
#pragma once

#include <string_view>

#include "sim/program.h"

namespace surefuse::sim {

/// The handler for a call with this signature, or null if there is no such function.
Handler system_call(std::string_view name, const Signature& signature);

}  // namespace surefuse::sim
