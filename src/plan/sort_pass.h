// What a pass of a sort does. It is `axes[0]` of an `Op::SortPass`. A key has one or two parts, each a tensor
// of integers, and no two keys of a row are equal.
#pragma once

#include <cstdint>

namespace surefuse::plan {

enum class SortPass : std::uint8_t {
  // A merge sort. Both take the parts of the keys, and give them in sorted runs: of a whole row, only the
  // first.
  Tiles,  // of `steps[0]`, from scratch
  Merge,  // from pairs of runs of `steps[0]`
  // A radix sort takes these two for each digit, from the least significant on.
  Count,       // (digit): how often each digit is in each tile, as [..., digits * tiles]
  Distribute,  // (parts..., digit, each digit's running total of those counts): the parts, stably by digit
};

constexpr int kDigitBits = 8;
constexpr int kDigits = 1 << kDigitBits;
constexpr int kRadixTile = 4096;
/// What a block needs for the widest keys.
constexpr int kRadixSharedBytes = 66 * 1024;

}  // namespace surefuse::plan
