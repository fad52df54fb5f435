// Turns a CUDA file of any style into PTX with line information.
#pragma once

#include <cstdint>
#include <optional>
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

/// How many registers the assembler gives each thread of a kernel, as `ptxas` says, or else NVRTC for a CUDA
/// file. Nothing if neither can.
std::optional<std::uint32_t> count_registers(const Source& source, const std::string& ptx,
                                             const std::string& kernel, const std::string& architecture);

}  // namespace surefuse::check
