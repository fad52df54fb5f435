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

struct Code {
  Source source;  // with the instance of a template that the request names
  std::string kernel;
  std::string architecture;
  std::string ptx;
};

/// Unless the user has named a target, a file gets sm_90a if it needs that.
Code compile_request(const Request& request, const std::string& target);

/// NVRTC is quick, and needs no toolkit. What it refuses, such as host code, goes to `nvcc` if there is one.
/// Each tries its own default standard and then C++20, unless a flag names one.
/// `architecture` is like "sm_90". Throws an `Error` with the compiler's message.
std::string compile_to_ptx(Source source, const std::string& architecture, Build build);

/// Likewise, for a GPU whose driver may be older than the compiler's PTX.
std::string compile_to_cubin(Source source, const std::string& architecture);

/// How many registers the assembler gives each thread of a kernel, as `ptxas` says, or else NVRTC for a CUDA
/// file. Nothing if neither can.
std::optional<std::uint32_t> count_registers(const Source& source, const std::string& ptx,
                                             const std::string& kernel, const std::string& architecture);

}  // namespace surefuse::check
