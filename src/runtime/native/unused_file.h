// Explains why a file in `SUREFUSE_NATIVE_DIR` replaced no kernel, and which one it may be meant for.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace surefuse::runtime {

struct KernelSeen {
  std::string sizes;
  bool is_replaced = false;
};
/// By name.
using KernelsSeen = std::map<std::string, KernelSeen>;

/// The class of sizes, from the heading of a generated source. Empty if a rewrite has dropped that.
std::string sizes_in(std::string_view source);

std::string why_unused(const std::string& path, const KernelsSeen& kernels);

}  // namespace surefuse::runtime
