// The key of a launch plan: everything about a call that its checks and its kernels depend on.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory_resource>
#include <string_view>
#include <vector>

#include "surefuse/runtime.h"

namespace surefuse::runtime {

/// What `fuse::Layout::aligned` asks of a first element.
constexpr std::uintptr_t kVectorBytes = 16;

/// Calls with equal signatures have equal results from `describe_call`. Making one looks at no program, and
/// allocates nothing below some hundreds of arguments.
class Signature {
 public:
  Signature(List<Argument> inputs, List<Buffer> outputs, List<SymbolValue> symbols);

  std::string_view bytes() const {
    return {reinterpret_cast<const char*>(words_.data()), words_.size() * sizeof(std::int64_t)};
  }

 private:
  void add(const Buffer& buffer);
  void add_intersections(List<Argument> inputs, List<Buffer> outputs);

  std::array<std::byte, 32 * 1024> stack_;
  std::pmr::monotonic_buffer_resource arena_{stack_.data(), stack_.size()};
  std::pmr::vector<std::int64_t> words_{&arena_};
};

}  // namespace surefuse::runtime
