// How matrix products are multiplied, and how their operands lie in shared memory.
#pragma once

#include <cstdint>

namespace surefuse::plan {

/// Each takes an element's terms as one chain along K, from K = 0. The first two give the same bits.
enum class Multiplier : std::uint8_t {
  Wgmma,  // a warpgroup's tensor cores, which read both operands from shared memory
  Mma,    // a warp's tensor core, through `mma.sync`
  Fma,    // one f32 FMA for each term
};

/// One step of a tensor core takes this much of a row of either operand.
constexpr int kStepBytes = 32;

/// A long K is cut into at most this many segments, whose products are added in order.
constexpr std::int64_t kMostSegments = 16;

/// Attention takes keys in blocks, counted from the first that any query sees. A segment of blocks starts
/// from a fresh maximum and sum, so that another SM can take it.
constexpr int kSegmentKeys = 1024;
constexpr int keys_in_block(int head_size) { return head_size <= 128 ? 128 : 64; }
constexpr int kCpuKeysInBlock = 64;  // a CPU has no segments
/// The first key of a query that sees none.
constexpr int kNoKey = 1 << 30;

/// A tile of `rows` by `depth` elements, where the depth runs along K. Its inner axis is the one that is
/// contiguous in memory. That is cut into chunks, and each chunk holds the whole of the other axis. The
/// 16-byte pieces of a chunk are swizzled, as the copy engine and `wgmma` define it.
struct TileLayout {
  int rows = 0;
  int depth = 0;
  int chunk = 0;  // 32, 64 or 128 bytes, in elements
  bool depth_is_inner = true;

  int inner() const { return depth_is_inner ? depth : rows; }
  int outer() const { return depth_is_inner ? rows : depth; }
  int elements() const { return rows * depth; }
};

/// What an `Op::Operand` asks of fusion, in `axes[0]`.
enum class OperandForm : std::uint8_t {
  Matrix,    // be in memory, with aligned rows or aligned columns
  RowMajor,  // be in memory, with aligned rows
  Prologue,  // be computed by the product's own kernel
};

}  // namespace surefuse::plan
