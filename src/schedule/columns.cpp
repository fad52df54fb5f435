// Reductions that keep the axis that is fastest in memory. Vectors and neighbouring threads take neighbouring
// columns, and the rest of a block, and if need be several blocks, share out the rows.
#include <algorithm>

#include "schedule/automatic.h"
#include "support/integers.h"

namespace surefuse::schedule {
namespace {

constexpr std::int64_t kThreads = 256;
// Eight 16-byte vectors are one 128-byte line.
constexpr std::int64_t kLeastThreadsAcross = 8;
// A small kernel's time is its chain of loads, so more threads go down, and two vectors still fill a sector.
constexpr std::int64_t kLeastThreadsAcrossIfSmall = 2;

// Two blocks for each of an H100's 132 SMs. It fixes the order of the sums, so it is the same on every GPU.
constexpr std::int64_t kBlocksToFillGpu = 264;
// Fewer rows than this do not repay a thread's share of the fold.
constexpr std::int64_t kLeastRowsPerThread = 4;
constexpr std::int64_t kLoadsInFlight = 8;
// A longer body hides latency by itself, and unrolling it would spill registers.
constexpr std::int64_t kMostUnrolledNodes = 512;
constexpr std::int64_t kMostAccumulators = 32;
constexpr std::int64_t kMostThreadsDown = 64;
// Each divides the partial results that the next kernel has to read.
constexpr std::int64_t kThreadsDownIfSpread = 8;

// The accumulators of 1,024 columns stay in the first-level cache, and rows that long suit the prefetcher.
constexpr std::int64_t kCpuVectorsAcross = 64;
constexpr std::int64_t kBlocksToFillCpu = 64;
constexpr std::int64_t kLeastCpuRowsPerBlock = 64;

/// How the columns and rows of one block are shared out.
struct Tile {
  std::int64_t lanes = 1;   // columns in a vector
  std::int64_t across = 1;  // vectors side by side
  std::int64_t down = 1;    // threads on one column
  std::int64_t parts = 1;   // blocks on one column, where the order is free
};

Tile gpu_tile(const Schedule& schedule, const fuse::Node& reduction, std::int64_t planned_lanes) {
  const SizeClass& sizes = schedule.sizes();
  Tile tile{gpu_vector(schedule, schedule.group.rank() - 1)};
  if (planned_lanes != 0) {
    tile.down = std::clamp<std::int64_t>(
        planned_lanes / (reduction.order.kind == plan::Order::Kind::Columns ? 1 : 8), 1, kMostThreadsDown);
    tile.lanes = std::clamp<std::int64_t>(kMostAccumulators / (planned_lanes / tile.down), 1, tile.lanes);
  }
  const std::int64_t vectors = ceil_power_of_two(ceil_quotient(sizes.kept_limit, tile.lanes));
  const std::int64_t most_down = ceil_power_of_two(ceil_quotient(sizes.reduced_limit, kLeastRowsPerThread));
  if (planned_lanes == 0) {
    // Threads go down the columns as far as it takes to fill the GPU, unless blocks can do that.
    const std::int64_t wanted =
        reduction.spread ? kThreadsDownIfSpread : 2 * kBlocksToFillGpu * kThreads / vectors;
    const std::int64_t least_across = sizes.is_small() ? kLeastThreadsAcrossIfSmall : kLeastThreadsAcross;
    const std::int64_t spare = kThreads / std::min(vectors, kThreads);
    tile.down =
        std::min(std::max(std::min(ceil_power_of_two(wanted), kThreads / least_across), spare), most_down);
  }
  tile.across =
      std::min(std::max(kThreads / tile.down, planned_lanes != 0 ? kLeastThreadsAcross : 1), vectors);
  // Narrow accesses need more threads, and more loads from each, for the same bytes in flight.
  const std::int64_t blocks_across = ceil_quotient(sizes.kept_limit, tile.lanes * tile.across);
  tile.parts =
      std::min(std::max<std::int64_t>(kBlocksToFillGpu * (tile.lanes <= 2 ? 4 : 1) / blocks_across, 1),
               ceil_quotient(most_down, tile.down));
  return tile;
}

Tile cpu_tile(const SizeClass& sizes, std::int64_t planned_lanes) {
  const std::int64_t vectors = ceil_quotient(sizes.kept_limit, kCpuVector);
  Tile tile{kCpuVector, std::clamp<std::int64_t>(
                            kCpuVectorsAcross * 4 / std::max<std::int64_t>(planned_lanes, 4), 1, vectors)};
  tile.parts = std::min(ceil_quotient(kBlocksToFillCpu, ceil_quotient(vectors, tile.across)),
                        ceil_quotient(sizes.reduced_limit, kLeastCpuRowsPerBlock));
  return tile;
}

}  // namespace

Declined schedule_columns(Schedule& schedule, const Machine& machine) {
  const Group& group = schedule.group;
  const fuse::Node* reduction = main_reduction(group);
  if (reduction == nullptr || reduction->is_scan()) return "the group has no reduction but a scan";
  if (reduction->reduced.empty()) return "the reduction is over one element";
  const bool on_gpu = machine.target.is_gpu();
  const plan::Order order = reduction->order;
  const std::int64_t length = schedule.sizes().reduced_limit;
  const std::int64_t planned_lanes = std::min(order.lanes, ceil_power_of_two(length));
  const Tile tile =
      on_gpu ? gpu_tile(schedule, *reduction, planned_lanes) : cpu_tile(schedule.sizes(), planned_lanes);

  Nest nest = loops_over(group.all_axes());
  NestEditor editor(schedule.tree, nest);
  std::vector<AxisId> kept = axes_in(reduction->axes);
  kept.back() = vectorize(editor, kept.back(), tile.lanes);
  const auto [strips, across] = editor.split(editor.merge(kept), tile.across);
  editor.parallelize(strips, Parallel::Block);
  if (on_gpu) editor.parallelize(across, Parallel::Thread);

  AxisId rows =
      editor.merge(order.is_fixed() ? reduction->reduced : axes_in(fuse::axis_set(reduction->reduced)));
  schedule.tree.bound(rows, length);
  const bool has_parts = !order.is_fixed() && reduction->spread && tile.parts > 1;
  if (order.chunk != 0) {
    const auto [chunks, within] = editor.split(rows, order.chunk);
    editor.rfactor(chunks, Role::Chunk);
    if (reduction->spread) editor.parallelize(chunks, Parallel::Block);
    rows = within;
  } else if (has_parts && !on_gpu) {
    const auto [parts, within] = editor.split_into(rows, tile.parts);
    editor.parallelize(parts, Parallel::Block);
    rows = within;
  }
  auto [steps, side_by_side] = editor.split(rows, order.is_fixed() ? planned_lanes : tile.down);
  if (has_parts && on_gpu) {
    // The blocks take rows in turn, so that together they sweep through memory once.
    const auto [turns, parts] = editor.deal(steps, tile.parts);
    editor.parallelize(parts, Parallel::Block);
    steps = turns;
  }
  const auto [own_lanes, down] = editor.split(side_by_side, tile.down);
  editor.rfactor(own_lanes, Role::Lane);
  if (on_gpu) {
    editor.parallelize(own_lanes, Parallel::Unroll);
    editor.parallelize(down, Parallel::Thread);
  }

  const AxisId innermost = across;
  std::stable_partition(nest.begin(), nest.end(), [&](const Loop& loop) { return loop.axis != innermost; });
  blocks_first_vector_last(nest);
  schedule.follow(nest);
  if (!on_gpu) {
    stream_outputs(schedule);
    return std::nullopt;
  }
  schedule.resident_threads = kThreadsWithAmpleRegisters;

  std::int64_t batch = std::min(kLoadsInFlight * (tile.lanes <= 2 ? 2 : 1) / schedule.tree[own_lanes].limit,
                                schedule.tree[steps].limit);
  while (batch * std::ssize(group.nodes) > kMostUnrolledNodes && batch > 1) batch /= 2;
  if (batch > 1) load_in_batches(schedule, nest, steps, batch);
  return std::nullopt;
}

}  // namespace surefuse::schedule
