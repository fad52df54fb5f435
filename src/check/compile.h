// Turns a CUDA file of any style into PTX with line information.
#pragma once

#include <cstdint>
#include <string>

#include "check/request.h"

namespace surefuse::check {

enum class Build : std::uint8_t {
  Optimized,
  AsWritten,  // keeps the accesses whose values are never used
};

/// NVRTC is quick, and needs no toolkit. What it refuses, such as host code, goes to `nvcc` if there is one.
/// `architecture` is like "sm_90". Throws an `Error` with the compiler's message.
std::string compile_to_ptx(Source source, const std::string& architecture, Build build);

}  // namespace surefuse::check
