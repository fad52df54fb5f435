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
constexpr std::int64_t kRunningMaximumChunk = 4096;
// Sixteen warps in each of a cluster's eight blocks.
constexpr std::int64_t kMostChunksInRow = 128;

// Past the longest row, a chunk is the work of a block of 256 threads.
constexpr std::int64_t kBlockLanes = 2048;
constexpr std::int64_t kLeastBlockChunk = 8192;
constexpr std::int64_t kMostBlockChunk = 65536;
// Several blocks for each SM, and few enough partial results for one block to add up.
constexpr std::int64_t kBlockChunks = 512;

// Four AVX-512 accumulators cover the latency of an addition.
constexpr std::int64_t kCpuLanes = 64;
constexpr std::int64_t kCpuChunk = 16384;

Order gpu_order(std::int64_t padded, graph::Op op) {
  if (padded > kLongestRow)
    return {kBlockLanes, std::clamp(padded / kBlockChunks, kLeastBlockChunk, kMostBlockChunk)};
  const std::int64_t lanes = std::clamp(padded / kStepsPerLane, std::min(padded, kLeastLanes), kWarpLanes);
  std::int64_t chunk = padded <= kLongestRowInRegisters ? kShortRowChunk : kLongRowChunk;
  if (op == graph::Op::SumExp) chunk = kRunningMaximumChunk;
  return {lanes, padded <= chunk ? 0 : std::max(chunk, padded / kMostChunksInRow)};
}

}  // namespace

std::int64_t length_class(std::int64_t length) {
  // A row is unrolled to the top of its class, so longer rows get a step between the powers of two.
  const std::int64_t padded = ceil_power_of_two(length);
  const std::int64_t three_quarters = padded / 4 * 3;
  return padded >= kWarpLanes * kStepsPerLane && length <= three_quarters ? three_quarters : padded;
}

Order row_order(std::int64_t length, graph::Op op, const Target& target, const MathOptions& math) {
  const std::int64_t padded = ceil_power_of_two(length);
  if (target.is_gpu() || math.portable) return gpu_order(padded, op);
  return {std::min(padded, kCpuLanes), padded > kCpuChunk ? kCpuChunk : 0};
}

}  // namespace surefuse::plan
