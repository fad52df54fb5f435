// Prints kernel IR as one source file that includes nothing and holds only the helpers that it calls.
#pragma once

#include <string>
#include <string_view>

#include "lower/kernel.h"
#include "plan/target.h"

namespace surefuse::emit {

/// On a GPU the entry is `extern "C" __global__ void NAME(parameters...)`, for a grid and blocks of one
/// dimension. It carries its own block and cluster sizes; the launch gives it `kernel.shared_bytes` of
/// dynamic shared memory.
///
/// On the CPU it is `extern "C" int NAME(const void* parameters, long long first_block, long long
/// end_block)`. It runs those blocks, and returns a `graph::Fault` or 0. Compile it as C++17 or later, with
/// `-ffp-contract=off -fno-math-errno`.
std::string source(const ir::Kernel& kernel, const plan::Target& target);

/// With its dot: ".cu", ".hip", ".cpp".
std::string_view file_extension(const plan::Target& target);

}  // namespace surefuse::emit
