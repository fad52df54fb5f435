// How a kernel's parameters are packed, on every back end: in order, each at a multiple of its own size.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

namespace surefuse::backend {

static_assert(std::endian::native == std::endian::little, "a parameter is the first bytes of its bits");

/// Appends the low `size` bytes of `bits`, and returns their offset.
inline std::size_t pack_parameter(std::vector<std::byte>& packed, std::uint64_t bits, std::size_t size) {
  const std::size_t offset = (packed.size() + size - 1) / size * size;
  packed.resize(offset + size);
  std::memcpy(packed.data() + offset, &bits, size);
  return offset;
}

}  // namespace surefuse::backend
