#include "plan/order.h"

#include <algorithm>

#include "support/integers.h"

namespace surefuse::plan {
namespace {

// A warp of 32 threads, each with a 16-byte vector of eight 16-bit elements.
constexpr std::int64_t kWarpLanes = 256;
// Four vectors a thread keep enough loads in flight, and leave registers for the values computed from them.
constexpr std::int64_t kStepsPerLane = 4;
// Past 512 threads, an SM holds too few blocks to load for one while another waits at a barrier.
constexpr std::int64_t kLongestChunk = 16384;
constexpr std::int64_t kChunkLanes = 2048;
constexpr std::int64_t kBlocksInCluster = 8;
// From here on there are thousands of blocks anyway, and longer chunks leave fewer partial results.
constexpr std::int64_t kHugeRow = std::int64_t{1} << 24;

// Four AVX-512 accumulators cover the latency of an addition.
constexpr std::int64_t kCpuLanes = 64;

Order gpu_order(std::int64_t padded) {
  if (padded <= kLongestChunk) return {std::max(std::min(padded, kWarpLanes), padded / kStepsPerLane), 0};
  if (padded > kHugeRow) return {kChunkLanes, 4 * kLongestChunk};
  return {kChunkLanes, std::clamp(padded / kBlocksInCluster, kChunkLanes * kStepsPerLane, kLongestChunk)};
}

}  // namespace

std::int64_t length_class(std::int64_t length) {
  // A row is unrolled to the top of its class, so longer rows get a step between the powers of two.
  const std::int64_t padded = ceil_power_of_two(length);
  const std::int64_t three_quarters = padded / 4 * 3;
  return padded >= kWarpLanes * kStepsPerLane && length <= three_quarters ? three_quarters : padded;
}

Order row_order(std::int64_t length, const Target& target, const MathOptions& math) {
  const std::int64_t padded = ceil_power_of_two(length);
  if (target.is_gpu() || math.portable) return gpu_order(padded);
  return {std::min(padded, kCpuLanes), padded > kLongestChunk ? kLongestChunk : 0};
}

}  // namespace surefuse::plan
