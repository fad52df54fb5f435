// Cumulative sums. Along a row on a GPU, threads take pieces of a tile; otherwise the scanned axis is walked
// in order, with the columns side by side.
#include "schedule/automatic.h"
#include "support/integers.h"

namespace surefuse::schedule {
namespace {

constexpr std::int64_t kLeastThreads = 128;
// Columns are often too few to fill a GPU, so they get small blocks and many loads in flight.
constexpr std::int64_t kColumnThreads = 64;
constexpr std::int64_t kLoadsInFlight = 32;
// Their sums stay in the first-level cache, and rows that long suit the prefetcher.
constexpr std::int64_t kCpuVectorsAcross = 16;

void scan_in_tiles(Schedule& schedule, NodeId scan, const plan::Target& target) {
  const Group& group = schedule.group;
  const AxisSet kept = group.all_axes() & ~fuse::axis_set(group[scan].reduced);
  const plan::Order order = plan::kTiledScan;
  const std::int64_t length = schedule.sizes().reduced_limit;
  const std::int64_t threads = ceil_power_of_two(std::min(ceil_quotient(length, order.chunk), order.lanes));

  Nest nest = loops_over(kept);
  NestEditor editor(schedule.tree, nest);
  const auto [blocks, rows] =
      editor.split(editor.merge(axes_in(kept)), std::max<std::int64_t>(kLeastThreads / threads, 1));
  editor.parallelize(blocks, Parallel::Block);
  editor.parallelize(rows, Parallel::Thread);
  for (const AxisId part : group[scan].reduced) nest.push_back({part});
  const AxisId axis = editor.merge(group[scan].reduced);
  schedule.tree.bound(axis, length);
  const auto [tiles, pieces] = editor.split(vectorize(editor, axis, order.chunk), threads);
  editor.parallelize(pieces, Parallel::Thread);
  editor.rfactor(tiles, Role::Total);
  editor.rfactor(pieces, Role::Total);
  schedule.follow(nest);

  // The operand arrives as a vector, and is then scanned element by element.
  schedule.cache(group[scan].operands.front(), nest, std::ssize(nest) - 1, Memory::Registers);
  schedule.placements[scan].loops.back().parallel = Parallel::Unroll;
  if (schedule.tree[tiles].limit > 1) look_ahead(schedule, target, axis, threads * order.chunk);
}

void scan_columns(Schedule& schedule, const std::vector<AxisId>& scanned, const plan::Target& target) {
  const bool on_gpu = target.is_gpu();
  std::vector<AxisId> kept = axes_in(schedule.group.all_axes() & ~fuse::axis_set(scanned));
  Nest nest = loops_over(schedule.group.all_axes());
  NestEditor editor(schedule.tree, nest);
  const AxisId axis = editor.merge(scanned);
  if (!on_gpu) kept.back() = vectorize(editor, kept.back(), kCpuVector);
  const auto [strips, across] = editor.split(editor.merge(kept), on_gpu ? kColumnThreads : kCpuVectorsAcross);
  editor.parallelize(strips, Parallel::Block);
  if (on_gpu) editor.parallelize(across, Parallel::Thread);
  editor.reorder(on_gpu ? std::vector{across, axis} : std::vector{axis, across});
  blocks_first_vector_last(nest);
  schedule.follow(nest);
  if (!on_gpu) return;
  load_in_batches(schedule, nest, axis, std::min(kLoadsInFlight, schedule.sizes().reduced_limit));
  look_ahead(schedule, target, axis, 2 * kLoadsInFlight);
}

}  // namespace

Declined schedule_scan(Schedule& schedule, const Machine& machine) {
  const Group& group = schedule.group;
  const fuse::Node* scan = main_reduction(group);
  if (scan == nullptr || !scan->is_scan()) return "the group has no scan";
  if (scan->reduced.empty()) return "the scan is over one element";
  const bool on_gpu = machine.target.is_gpu();
  const bool is_along_rows = has_fastest_axis(group, fuse::axis_set(scan->reduced));
  if (scan->order.is_fixed() || (on_gpu && is_along_rows && !graph::is_float(scan->dtype))) {
    scan_in_tiles(schedule, static_cast<NodeId>(scan - group.nodes.data()), machine.target);
  } else if (is_along_rows) {
    return "each row has to be added up in order";
  } else {
    scan_columns(schedule, scan->reduced, machine.target);
  }
  return std::nullopt;
}

}  // namespace surefuse::schedule
