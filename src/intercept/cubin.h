// Reads a cubin, which is an ELF file. Each function throws an `Error` if it is damaged.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace surefuse::intercept {

bool is_cubin(std::string_view image);
/// How far its tables reach, which come last.
std::uint64_t size_of_cubin_at(const void* address);

/// The PTX that a cubin with line information keeps, as Triton's do; empty if there is none.
std::string ptx_in_cubin(std::string_view cubin);

struct Symbols {
  std::vector<std::string> kernels;
  std::vector<std::string> variables;
  std::vector<std::string> constants;
};

Symbols symbols_of_cubin(std::string_view cubin);

}  // namespace surefuse::intercept
