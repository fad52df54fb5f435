// The functions that the CUDA driver gives to kernels: `vprintf`, `__assertfail`, `malloc` and `free`.
#pragma once

#include <string_view>

#include "sim/program.h"

namespace surefuse::sim {

/// The handler for a call with this signature, or null if there is no such function.
Handler system_call(std::string_view name, const Signature& signature, bool has_heap);

}  // namespace surefuse::sim
