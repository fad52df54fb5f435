#include "plan/order.h"

#include <algorithm>

#include "support/integers.h"

namespace surefuse::plan {
namespace {

// A warp of 32 threads, each with a 16-byte vector of eight 16-bit elements. With a chunk for each warp,
// warps exchange one number each and not their vectors.
constexpr std::int64_t kWarpLanes = 256;
// Four threads with 16 bytes each read whole 64-byte pieces of DRAM.
constexpr std::int64_t kLeastLanes = 32;
// Four vectors a thread keep enough loads in flight, and leave registers for the values computed from them.
constexpr std::int64_t kStepsPerLane = 4;
constexpr std::int64_t kLongestRowInRegisters = 16384;
constexpr std::int64_t kShortRowChunk = 1024;
// A row that waits in shared memory, or is not kept at all, needs no registers, and longer chunks fold less.
constexpr std::int64_t kLongRowChunk = 2048;
// Sixteen warps in each of a cluster's blocks.
constexpr std::int64_t kMostChunksInRow = 128;
constexpr std::int64_t kBlocksInCluster = 8;

// Aligned vectors over a ragged row rotate its lanes, which halving does not notice. But they also cross the
// ends of chunks, at the cost of a masked step, so there a chunk is the work of a whole block.

constexpr std::int64_t kRaggedStepsPerLane = 8;
constexpr std::int64_t kMostRaggedLanes = 4096;
constexpr std::int64_t kRaggedRunningMaximumLanes = 1024;
constexpr std::int64_t kLongestRaggedChunk = 65536;
constexpr std::int64_t kLeastRaggedChunk = 16384;

// Down columns, each lane is a row of a block's threads.
constexpr std::int64_t kLeastColumnLanes = 8;
constexpr std::int64_t kMostColumnLanes = 64;
constexpr std::int64_t kLeastColumnSteps = 8;

// Past the longest row, a chunk is the work of a block of 256 threads.
constexpr std::int64_t kBlockLanes = 2048;
constexpr std::int64_t kLeastBlockChunk = 16384;
constexpr std::int64_t kMostBlockChunk = 65536;
// Several blocks for each SM, and few enough partial results for one block to add up.
constexpr std::int64_t kBlockChunks = 512;

// Ten such segments fit an SM, so some blocks are loading while others wait for the totals before theirs.
constexpr std::int64_t kLookBackPieces = 128;
constexpr std::int64_t kLookBackPieceBytes = 128;

constexpr std::int64_t kLongestCoarseClass = 32768;
constexpr std::int64_t kFineClasses = 16;

// Four AVX-512 accumulators cover the latency of an addition.
constexpr std::int64_t kCpuLanes = 64;
// A short row takes as long to clear and fold its lanes as to add its elements, so it has fewer.
constexpr std::int64_t kLeastCpuLanes = 16;
constexpr std::int64_t kLeastCpuSteps = 8;
constexpr std::int64_t kCpuChunk = 16384;

Order ragged_order(std::int64_t padded, graph::Op op) {
  // Merging running maxima is costly, and their row takes no room, so it has fewer lanes and longer chunks.
  if (op == graph::Op::SumExp)
    return {kRaggedRunningMaximumLanes, padded <= kLongestRaggedChunk ? 0 : kLongestRaggedChunk,
            Order::Kind::RaggedRows};
  const std::int64_t lanes = std::min(padded / kRaggedStepsPerLane, kMostRaggedLanes);
  if (padded <= kLongestRaggedChunk) return {lanes, 0, Order::Kind::RaggedRows};
  return {kBlockLanes, std::max(kLeastRaggedChunk, padded / kBlocksInCluster), Order::Kind::RaggedRows};
}

/// Merging running maxima is costly, so their chunks are long: four in a short row, and sixteen in a long
/// one.
std::int64_t running_maximum_chunk(std::int64_t padded) {
  return std::clamp(padded / 16, std::min(padded / 4, 2 * kLongRowChunk), 4 * kLongRowChunk);
}

Order gpu_order(const Row& row) {
  const std::int64_t padded = ceil_power_of_two(row.length);
  if (padded > kLongestRow)
    return {kBlockLanes, std::clamp(padded / kBlockChunks, kLeastBlockChunk, kMostBlockChunk)};
  if (row.is_ragged && (padded >= kShortestRaggedRow || row.op == graph::Op::SumExp))
    return ragged_order(padded, row.op);
  const std::int64_t lanes = std::clamp(padded / kStepsPerLane, std::min(padded, kLeastLanes), kWarpLanes);
  std::int64_t chunk =
      padded <= kLongestRowInRegisters || row.dtype == DType::F64 ? kShortRowChunk : kLongRowChunk;
  if (row.op == graph::Op::SumExp) chunk = running_maximum_chunk(padded);
  // A second warp would be more than half idle.
  return {lanes, padded <= chunk || length_class(row.length) < 2 * kShortRowChunk
                     ? 0
                     : std::max(chunk, padded / kMostChunksInRow)};
}

}  // namespace

std::int64_t length_class(std::int64_t length) {
  // A row is unrolled to the top of its class, so longer rows get a step between the powers of two.
  const std::int64_t padded = ceil_power_of_two(length);
  // One that fills shared memory gets finer steps, each with room for a shift.
  if (padded > kLongestCoarseClass && padded <= kLongestRow)
    return std::min(round_up(length + kWidestVector, padded / kFineClasses) - kWidestVector, padded);
  const std::int64_t three_quarters = padded / 4 * 3;
  return padded >= kWarpLanes * kStepsPerLane && length <= three_quarters ? three_quarters : padded;
}

Order row_order(const Row& row, const Target& target, const MathOptions& math) {
  const Order order = gpu_order(row);
  if (!is_tuned_for_cpu(target, math)) return order;
  const std::int64_t padded = ceil_power_of_two(row.length);
  const std::int64_t lanes = std::clamp(padded / kLeastCpuSteps, std::min(padded, kLeastCpuLanes), kCpuLanes);
  return {lanes, padded > kCpuChunk ? kCpuChunk : 0, order.kind};
}

Order look_back_order(DType dtype) {
  const std::int64_t piece = kLookBackPieceBytes / size_of(dtype);
  return {kLookBackPieces, piece, Order::Kind::LookBack, kLookBackPieces * piece};
}

Order column_order(std::int64_t length, std::int64_t columns) {
  const std::int64_t width = std::min(ceil_power_of_two(columns), kBlockLanes / kLeastColumnLanes);
  const std::int64_t lanes = std::min(kBlockLanes / width, kMostColumnLanes);
  const std::int64_t parts =
      std::max<std::int64_t>(kBlockChunks / ceil_power_of_two(ceil_quotient(columns, width)), 1);
  const std::int64_t chunk = std::max(ceil_power_of_two(length) / parts, lanes * kLeastColumnSteps);
  return {lanes, length > chunk ? chunk : 0, Order::Kind::Columns};
}

}  // namespace surefuse::plan
