#include "schedule/scan.h"

#include <algorithm>

#include "plan/cost.h"
#include "schedule/cpu/scan.h"
#include "schedule/look_back.h"
#include "schedule/loop_tree.h"
#include "schedule/recipes.h"
#include "support/integers.h"

namespace surefuse::schedule {
namespace {

constexpr std::int64_t kLeastTileThreads = 128;
constexpr std::int64_t kWidestElement = 8;
// Rows that are walked are often too few to fill a GPU, so they get small blocks and many loads in flight.
constexpr std::int64_t kWalkingThreads = 64;
constexpr int kResidentThreads = 512;
constexpr std::int64_t kWalkingVector = 2;
constexpr std::int64_t kRowsToFillGpu = 1 << 16;
constexpr std::int64_t kLoadsInFlight = 32;
// From here on, half as many keep memory busy, and leave registers to what is computed.
constexpr std::int64_t kRowsForShortBatches = 1 << 15;
// Their segments nearly fill an SM's shared memory.
constexpr int kThreadsLookingBack = 1280;
// Their sums stay in the first-level cache, and runs that long suit the prefetcher.
constexpr std::int64_t kCpuVectorsAcross = 16;
// Short enough for a core to overlap one piece's vectors with another's steps.
constexpr std::int64_t kCpuPiece = 32;
// Fewer rows leave too many lanes idle, and fewer long ones too many cores.
constexpr std::int64_t kLeastTransposedRows = 5;
constexpr std::int64_t kLeastLongTransposedRows = 256;
constexpr std::int64_t kLongestShortRow = plan::kTiledScan.lanes * plan::kTiledScan.chunk;

/// Returns the loop over the steps within a segment. A loop over blocks starts the sum afresh.
AxisId split_segments(const ScanParameters& parameters, Schedule& schedule, NestEditor& editor) {
  const AxisId axis = editor.merge(main_reduction(schedule.group)->reduced);
  schedule.tree.bound(axis, schedule.sizes().reduced_limit);
  if (parameters.segment == 0) return axis;
  const auto [segments, within] = editor.split(axis, parameters.segment);
  editor.parallelize(segments, Parallel::Block);
  return within;
}

/// Whether it is contiguous from one row to the next.
bool is_crosswise(const Group& group, const fuse::Node& access) {
  return group.rank() > 1 && access.axes == group.all_axes() &&
         fuse::unit_stride_axis(access) == group.rank() - 2;
}

/// The nest ends in a thread loop and a vector. The stores take the same elements, one at a time.
void stage_stores(Schedule& schedule, const Nest& nest, std::int64_t threads) {
  Nest storing = nest;
  NestEditor editor(schedule.tree, storing);
  const auto [repeats, neighbours] =
      editor.split(editor.merge({nest.end()[-2].axis, nest.back().axis}), threads);
  editor.parallelize(repeats, Parallel::Unroll);
  editor.parallelize(neighbours, Parallel::Thread);
  const Group& group = schedule.group;
  for (const NodeId store : group.nodes_of(fuse::Node::Kind::Store)) {
    const NodeId value = group[store].operands.front();
    if (group[store].axes != group.all_axes() || group[store].operands.size() > 1 ||
        is_crosswise(group, group[store]) || schedule.placements[value].is_stage)
      continue;
    std::vector<Placement> unstaged = schedule.placements;
    schedule.cache(value, nest, std::ssize(nest) - 2, Memory::Shared);
    schedule.placements[store].loops = storing;
    // What reads both this value and the scan's operand, which is in registers, cannot wait for the tile.
    if (!build_loop_tree(schedule)) schedule.placements = std::move(unstaged);
  }
}

std::vector<NodeId> crosswise_loads(const Group& group) {
  std::vector<NodeId> loads = group.nodes_of(fuse::Node::Kind::Load);
  std::erase_if(
      loads, [&](NodeId load) { return !is_crosswise(group, group[load]) || !group[load].operands.empty(); });
  return loads;
}

/// Of a staged row. One more vector puts neighbouring rows in different banks.
std::int64_t staged_pitch(const ScanParameters& parameters) {
  return (parameters.piece_threads + 1) * parameters.piece;
}

/// The nest ends in a block's rows, and in the three loops over their only tile.
void stage_loads(const ScanParameters& parameters, Schedule& schedule, Nest nest) {
  NestEditor editor(schedule.tree, nest);
  const int block_loops = static_cast<int>(nest.size()) - 4;
  const AxisId rows = nest[block_loops].axis;
  const AxisId position = editor.merge({nest.end()[-3].axis, nest.end()[-2].axis, nest.back().axis});
  const auto [repeats, threads] = editor.split(position, parameters.piece_threads);
  editor.reorder({repeats, threads, rows});
  editor[repeats] = {.axis = repeats, .parallel = Parallel::Unroll};
  editor[threads] = {.axis = threads, .parallel = Parallel::Thread};
  for (const NodeId load : crosswise_loads(schedule.group)) {
    schedule.cache(load, nest, block_loops, Memory::Shared);
    schedule.placements[load].layout = Expr::axis(rows) * staged_pitch(parameters) + Expr::axis(position);
    schedule.placements[load].layout_size = parameters.rows * staged_pitch(parameters);
  }
}

void scan_in_tiles(const ScanParameters& parameters, Schedule& schedule, Nest nest,
                   const plan::Target& target) {
  const Group& group = schedule.group;
  const NodeId scan = group.nodes_of(fuse::Node::Kind::Reduce).front();
  NestEditor editor(schedule.tree, nest);
  const AxisId axis = split_segments(parameters, schedule, editor);
  const auto [tiles, pieces] =
      editor.split(vectorize(editor, axis, parameters.piece), parameters.piece_threads);
  editor.parallelize(pieces, Parallel::Thread);
  editor.rfactor(tiles, Role::Total);
  editor.rfactor(pieces, Role::Total);
  blocks_first_vector_last(nest);
  schedule.follow(nest);

  // The operand arrives as a vector, and is then scanned element by element.
  schedule.cache(group[scan].operands.front(), nest, std::ssize(nest) - 1, Memory::Registers);
  schedule.placements[scan].loops.back().parallel = Parallel::Unroll;
  if (parameters.stages_loads) stage_loads(parameters, schedule, nest);
  if (parameters.stages_stores) stage_stores(schedule, nest, parameters.piece_threads);
  if (schedule.tree[tiles].limit > 1)
    prefetch(schedule, target, axis, parameters.piece_threads * parameters.piece);
}

/// These loops only bring the segment into shared memory and take its results out, so neighbouring threads
/// take neighbouring vectors.
void scan_with_look_back(const ScanParameters& parameters, Schedule& schedule, Nest nest) {
  const NodeId scan = schedule.group.nodes_of(fuse::Node::Kind::Reduce).front();
  NestEditor editor(schedule.tree, nest);
  const AxisId within = split_segments(parameters, schedule, editor);
  const auto [repeats, threads] =
      editor.split(vectorize(editor, within, parameters.vector), parameters.piece_threads);
  editor.parallelize(repeats, Parallel::Unroll);
  editor.parallelize(threads, Parallel::Thread);
  blocks_first_vector_last(nest);
  schedule.follow(nest);

  const std::int64_t pitch = piece_pitch(schedule.group[scan]);
  const Expr first =
      (Expr::axis(repeats) * parameters.piece_threads + Expr::axis(threads)) * parameters.vector;
  const Expr lane = parameters.vector > 1 ? Expr::axis(nest.back().axis) : 0;
  Placement& placement = schedule.placements[scan];
  placement.position = std::ranges::count(nest, Parallel::Block, &Loop::parallel);
  placement.memory = Memory::Shared;
  placement.layout = first + graph::floor_div(first, parameters.piece) * (pitch - parameters.piece) + lane;
  placement.layout_size = parameters.piece_threads * pitch;
  schedule.resident_threads = kThreadsLookingBack;
}

void scan_in_order(const ScanParameters& parameters, Schedule& schedule, Nest nest, AxisId rows,
                   const plan::Target& target) {
  NestEditor editor(schedule.tree, nest);
  const AxisId steps = split_segments(parameters, schedule, editor);
  if (!target.is_gpu()) editor.reorder({steps, rows});
  blocks_first_vector_last(nest);
  schedule.follow(nest);
  if (!target.is_gpu()) return;
  // A block with less than a warp of rows has few loads in flight, so many must fit.
  if (parameters.rows >= target.wave_size) schedule.resident_threads = kResidentThreads;
  load_in_batches(schedule, nest, steps, parameters.batch);
  if (parameters.prefetched_steps != 0) prefetch(schedule, target, steps, parameters.prefetched_steps);
}

/// Where a block can take rows enough to use whole sectors, or at least several. Returns the bytes that it
/// takes.
std::int64_t choose_staged_loads(const Group& group, const plan::Target& target, ScanParameters& chosen) {
  std::int64_t bytes = 0;
  std::int64_t rows = chosen.rows;
  for (const NodeId load : crosswise_loads(group)) {
    bytes += size_of(group[load].dtype) * staged_pitch(chosen);
    rows = std::max<std::int64_t>(rows, plan::kSectorBytes / size_of(group[load].dtype));
  }
  rows = std::min(rows, plan::kTiledScan.lanes / chosen.piece_threads);
  if (bytes == 0 || rows == 1 || rows * bytes > target.shared_bytes / 2) return 0;
  std::tie(chosen.stages_loads, chosen.rows) = std::pair(true, rows);
  return rows * bytes;
}

/// Whether a CPU should scan a row in each lane.
bool gains_by_transposing(const fuse::Node& scan, const SizeClass& sizes) {
  if (scan.order.segment != 0 || sizes.kept_limit < kLeastTransposedRows) return false;
  // One of its steps takes as long as a whole square's shuffles.
  if (scan.op == graph::Op::Logcumsumexp) return true;
  // An integer's step takes one cycle.
  if (!graph::is_float(scan.dtype)) return false;
  return sizes.reduced_limit <= kLongestShortRow ||
         (sizes.kept_limit != kUnbounded && sizes.kept_limit >= kLeastLongTransposedRows);
}

}  // namespace

Choice<ScanParameters> choose_scan(const Group& group, const SizeClass& sizes, const Machine& machine) {
  const fuse::Node* scan = main_reduction(group);
  if (scan == nullptr || !scan->is_scan()) return "the group has no scan";
  if (scan->reduced.empty()) return "the scan is over one element";
  ScanParameters chosen{.segment = scan->order.segment};
  const std::int64_t length = chosen.segment != 0 ? chosen.segment : sizes.reduced_limit;
  const bool is_row_contiguous = has_fastest_axis(group, fuse::axis_set(scan->reduced));
  if (!machine.target.is_gpu()) {
    if (!is_row_contiguous) {
      std::tie(chosen.vector, chosen.rows) = std::pair(kCpuVector, kCpuVectorsAcross);
    } else if (gains_by_transposing(*scan, sizes)) {
      std::tie(chosen.transposes, chosen.rows) = std::pair(true, kCpuVector);
    } else {
      chosen.piece = kCpuPiece;
    }
  } else if (scan->looks_back()) {
    chosen.looks_back = true;
    std::tie(chosen.piece, chosen.piece_threads) = std::pair(scan->order.chunk, scan->order.lanes);
    if (scan->reduced.back() == group.rank() - 1) chosen.vector = gpu_vector(group, sizes, group.rank() - 1);
  } else if (scan->order.is_fixed() || (is_row_contiguous && !graph::is_float(scan->dtype))) {
    chosen.piece = plan::kTiledScan.chunk;
    chosen.piece_threads =
        ceil_power_of_two(std::min(ceil_quotient(length, chosen.piece), plan::kTiledScan.lanes));
    chosen.rows = std::max<std::int64_t>(kLeastTileThreads / chosen.piece_threads, 1);
    std::int64_t staged_bytes = is_row_contiguous ? choose_staged_loads(group, machine.target, chosen) : 0;
    staged_bytes += std::ssize(group.nodes_of(fuse::Node::Kind::Store)) * kWidestElement * chosen.piece *
                    chosen.piece_threads * chosen.rows;
    chosen.stages_stores = is_row_contiguous && gpu_vector(group, sizes, group.rank() - 1) < chosen.piece &&
                           staged_bytes < machine.target.shared_bytes;
  } else {
    chosen.batch = kLoadsInFlight;
    if (is_row_contiguous) {
      chosen.prefetched_steps = 2 * kLoadsInFlight;
    } else if (chosen.segment != 0 || sizes.kept_limit >= kRowsToFillGpu) {
      // Lines that so many rows asked for ahead would be evicted before their turn.
      chosen.vector = std::min(gpu_vector(group, sizes, group.rank() - 1), kWalkingVector);
      chosen.batch /= chosen.vector;
    } else {
      // A thread's steps are a chain, so few rows are better off with a thread each.
      chosen.prefetched_steps = kLoadsInFlight;
      if (sizes.kept_limit > kRowsForShortBatches) chosen.batch /= 2;
    }
    chosen.rows = std::min(ceil_quotient(sizes.kept_limit, chosen.vector), kWalkingThreads);
    chosen.batch = std::min(chosen.batch, length);
  }
  return chosen;
}

void apply(const ScanParameters& parameters, Schedule& schedule, const plan::Target& target) {
  const std::vector<AxisId>& scanned = main_reduction(schedule.group)->reduced;
  const AxisSet kept_axes = schedule.group.all_axes() & ~fuse::axis_set(scanned);
  Nest nest = loops_over(kept_axes);
  NestEditor editor(schedule.tree, nest);
  std::vector<AxisId> kept = axes_in(kept_axes);
  if (!kept.empty() && !parameters.looks_back)
    kept.back() = vectorize(editor, kept.back(), parameters.vector);
  const auto [blocks, rows] = editor.split(editor.merge(kept), parameters.rows);
  editor.parallelize(blocks, Parallel::Block);
  if (target.is_gpu()) editor.parallelize(rows, Parallel::Thread);
  for (const AxisId axis : scanned) nest.push_back({axis});
  if (parameters.looks_back) {
    scan_with_look_back(parameters, schedule, std::move(nest));
  } else if (parameters.transposes) {
    const AxisId steps = split_segments(parameters, schedule, editor);
    scan_transposed(schedule, std::move(nest), rows, steps);
  } else if (parameters.piece != 0 && !target.is_gpu()) {
    const AxisId steps = split_segments(parameters, schedule, editor);
    scan_piece_by_piece(schedule, std::move(nest), steps, parameters.piece);
  } else if (parameters.piece != 0) {
    scan_in_tiles(parameters, schedule, std::move(nest), target);
  } else {
    scan_in_order(parameters, schedule, std::move(nest), rows, target);
  }
}

std::string describe(const ScanParameters& parameters) {
  return describe({{"segment", parameters.segment},
                   {"piece", parameters.piece},
                   {"piece_threads", parameters.piece_threads},
                   {"vector", parameters.vector},
                   {"rows", parameters.rows},
                   {"batch", parameters.batch},
                   {"prefetched_steps", parameters.prefetched_steps}}) +
         (parameters.stages_loads ? " loads=shared" : "") +
         (parameters.stages_stores ? " stores=shared" : "") + (parameters.looks_back ? " look_back" : "") +
         (parameters.transposes ? " transposed" : "");
}

}  // namespace surefuse::schedule
