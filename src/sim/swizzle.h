// The permutation of shared memory that tensor maps write and matrix descriptors read.
#pragma once

#include <cstdint>

namespace surefuse::sim {

/// Swizzles, and the copy engine, move pieces of this many bytes.
inline constexpr uint32_t kChunkBytes = 16;

/// Each line of 128 bytes permutes its chunks by its own number, within spans of `width` bytes. The number
/// comes from the address itself, less `base_line`, and not from the offset in a tile.
constexpr uint64_t swizzled(uint64_t address, uint32_t width, uint64_t base_line = 0) {
  return address ^ ((address >> 7) - base_line) % (width / kChunkBytes) * kChunkBytes;
}

}  // namespace surefuse::sim
