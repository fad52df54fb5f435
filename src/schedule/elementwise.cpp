#include "schedule/elementwise.h"

#include <algorithm>
#include <bit>

#include "plan/cost.h"
#include "schedule/recipes.h"
#include "support/integers.h"

namespace surefuse::schedule {
namespace {

using Kind = fuse::Node::Kind;

constexpr std::int64_t kThreads = 128;
// These may have 128 registers each.
constexpr int kLeastResidentThreads = 512;
// With an SM's 2,048 threads, this is twice the 32 KB in flight that hides the latency of memory.
constexpr std::int64_t kBytesInFlightPerThread = 32;
constexpr double kBusyShare = 0.7;
constexpr std::int64_t kMostUnrolled = 8;
// For all that a thread has loaded at once. A window's many loads would otherwise spill.
constexpr std::int64_t kLoadRegisters = 64;
constexpr std::int64_t kMostSampledLoads = 16;
// L1 delivers 128 bytes a cycle, and DRAM an SM's share of about five 16-bit elements.
constexpr std::int64_t kMostRepeatedBytes = 8;
constexpr std::int64_t kRowsSharingLoads = 4;
// For each byte that an element moves, what its whole vector may gather before L1 falls behind DRAM.
constexpr std::int64_t kMostGatheredBytes = 4;
// What shorter rows share lies in a line or two, however it is gathered.
constexpr std::int64_t kLeastRowOfManyLines = 128;
constexpr std::int64_t kSampledVector = 2;
// If threads lie further apart than this, each of a warp's loads touches too many lines.
constexpr std::int64_t kMostBytesBetweenThreads = 64;
constexpr int kWordBytes = 4;
// 4,096 elements make the arithmetic that starts a block negligible, and still leave many blocks to share
// out.
constexpr std::int64_t kCpuVectorsPerBlock = 256;
constexpr std::int64_t kCpuRowsSharingGathers = 64;
constexpr std::int64_t kLeastCpuBorderedRows = 4;
constexpr std::int64_t kMostCpuGatheredRow = 4096;

/// What one element moves and computes.
struct Traffic {
  std::int64_t loaded_bytes = 0;
  std::int64_t narrowest_bytes = 8;  // of the accesses that span all the axes
  std::int64_t moved_bytes = 0;
  std::int64_t loads = 0;
  double instructions = 0;
  bool is_dense = true;  // those are aligned, and walk the axes as one
};

Traffic measure_traffic(const Group& group) {
  Expr flat;
  for (int axis = 0; axis < group.rank(); ++axis) flat = flat * group.extents[axis] + Expr::axis(axis);
  Traffic traffic;
  for (const fuse::Node& node : group.nodes) {
    if (node.kind == Kind::Apply && node.axes == group.all_axes())
      traffic.instructions += plan::instructions_of(node.op, node.dtype, node.accuracy);
    if (!node.is_access()) continue;
    const std::int64_t bytes = size_of(node.dtype);
    if (node.axes != group.all_axes()) continue;
    // A guarded load is one side of a concatenation, and shares the elements with the others.
    if (node.kind == Kind::Load && node.guards.empty()) traffic.loaded_bytes += bytes;
    traffic.moved_bytes += bytes;
    if (node.kind == Kind::Load) ++traffic.loads;
    traffic.narrowest_bytes = std::min(traffic.narrowest_bytes, bytes);
    traffic.is_dense = traffic.is_dense && node.index == flat && group.arguments[node.number].aligned;
  }
  traffic.loaded_bytes = std::max(traffic.loaded_bytes, traffic.narrowest_bytes);
  return traffic;
}

/// How many loads of such vectors a thread can hold. Even one element takes a register for its address too.
std::int64_t most_loads(std::int64_t vector) {
  return kLoadRegisters / std::clamp<std::int64_t>(vector, 2, kWidestAccessBytes / kWordBytes);
}

/// What an element loads from the cache, since the row before had the same.
std::int64_t repeated_bytes(const Group& group, int row_axes) {
  if (row_axes >= group.rank()) return 0;
  const AxisSet row = last_axes(group, row_axes);
  std::int64_t bytes = 0;
  for (const NodeId load : group.nodes_of(Kind::Load)) {
    const AxisSet axes = group[load].axes & last_axes(group, row_axes + 1);
    if (axes != 0 && fuse::contains(row, axes)) bytes += size_of(group[load].dtype);
  }
  return bytes;
}

/// Of a vector that runs on from one row into the next. It gathers what the rows share lane by lane, and the
/// further apart the threads are, the more lines each such load touches.
std::int64_t widest_flat_vector(const Group& group, const SizeClass& sizes, const Traffic& traffic) {
  std::int64_t widest = std::min(kWidestAccessBytes / traffic.narrowest_bytes, plan::kWidestVector);
  if (sizes.axis_limits.back() < kLeastRowOfManyLines) return widest;
  while (widest > 1 && widest * repeated_bytes(group, 1) > kMostGatheredBytes * traffic.moved_bytes)
    widest /= 2;
  return widest;
}

/// Whether some load picks from a longer row, where a table says that several rows share, as in an
/// interpolation's gradient.
bool samples_rows(const Group& group) {
  if (group.rank() < 2 || !group.extents.back().constant()) return false;
  const auto is_table = [&](NodeId id) {
    const fuse::Node& index = group[id];
    return (index.axes & last_axes(group, 2)) == last_axes(group, 1) &&
           index.index.constant().value_or(0) > *group.extents.back().constant();
  };
  return std::ranges::any_of(group.nodes, [&](const fuse::Node& node) {
    return node.kind == Kind::Load && node.axes == group.all_axes() &&
           std::ranges::any_of(node.operands, is_table);
  });
}

/// A short row that is unrolled, so that a vector lies across rows and a thread stores whole ones.
struct StoredRow {
  std::int64_t length = 0;
  DType dtype = DType::F32;

  std::int64_t bytes() const { return length * size_of(dtype); }
};

std::optional<StoredRow> find_stored_row(const Group& group) {
  for (const NodeId store : group.nodes_of(Kind::Store)) {
    const std::int64_t length = std::ssize(fuse::interleaved_accesses(group, group[store]));
    if (length > 0) return StoredRow{length, group[store].dtype};
  }
  return std::nullopt;
}

std::int64_t rows_in_vector(const StoredRow& row) {
  const auto rows_to_fill = [&](std::int64_t width) {
    return width / power_of_two_factor(row.length, width);
  };
  if (is_power_of_two(row.length)) return rows_to_fill(full_vector(row.dtype));
  if (size_of(row.dtype) >= kWordBytes) return 1;
  const auto affordable = static_cast<std::uint64_t>(plan::kMostSplitStoreBytes / row.bytes());
  return std::max<std::int64_t>(std::bit_floor(affordable), rows_to_fill(kWordBytes / size_of(row.dtype)));
}

/// The most bytes between neighbouring lanes, among the loads whose lanes are near each other.
std::int64_t widest_load_step(const Group& group) {
  std::int64_t bytes = 1;
  for (const NodeId load : group.nodes_of(Kind::Load)) {
    const std::int64_t stride = fuse::constant_stride(group[load], group.rank() - 1).value_or(0);
    if (stride > 1 && stride <= plan::kWidestVector)
      bytes = std::max(bytes, stride * size_of(group[load].dtype));
  }
  return bytes;
}

ElementwiseParameters choose_for_gpu(const Group& group, const SizeClass& sizes) {
  ElementwiseParameters chosen{.threads = kThreads};
  const Traffic traffic = measure_traffic(group);
  const std::optional<StoredRow> row = find_stored_row(group);
  if (group.rank() > 0) {
    chosen.vector = gpu_vector(group, sizes, group.rank() - 1);
    const std::int64_t widest = widest_flat_vector(group, sizes, traffic);
    if (chosen.vector < widest && traffic.is_dense) {
      chosen.vector = widest;
      while (chosen.row_axes < group.rank() &&
             sizes.multiple_of(group.size_of(last_axes(group, chosen.row_axes))) < widest)
        ++chosen.row_axes;
    }
    if (row) chosen.vector = rows_in_vector(*row);
    const std::int64_t step = widest_load_step(group);
    while (chosen.vector > 1 && chosen.vector * step > kMostBytesBetweenThreads) chosen.vector /= 2;
  }
  const auto affordable = static_cast<std::int64_t>(kMostUnrolledInstructions /
                                                    std::max(chosen.vector * traffic.instructions, 1.0));
  const std::int64_t storable = row && !is_power_of_two(row->length)
                                    ? plan::kMostSplitStoreBytes / (chosen.vector * row->bytes())
                                    : kMostUnrolled;
  // A small kernel finishes soonest with its work spread over as many threads as it has vectors.
  const bool is_small = sizes.is_small();
  const std::int64_t loadable =
      most_loads(is_small ? plan::kWidestVector : chosen.vector) / ceil_power_of_two(traffic.loads);
  const std::int64_t most_unrolled =
      std::clamp<std::int64_t>(std::min({loadable, affordable, storable}), 1, kMostUnrolled);
  if (!is_small && samples_rows(group)) {
    // Each lane is a load of its own, which touches the fewest lines where threads take neighbouring
    // elements.
    chosen.vector = std::min(chosen.vector, kSampledVector);
    chosen.rows_per_thread = traffic.loads <= kMostSampledLoads ? kRowsSharingLoads : 1;
  } else if (!is_small && repeated_bytes(group, chosen.row_axes) >= kMostRepeatedBytes) {
    chosen.rows_per_thread = std::min(kRowsSharingLoads, most_unrolled);
  } else {
    // Threads that spend much of their time computing have loads in flight for less of it.
    const bool is_busy = traffic.instructions > kBusyShare * plan::kInstructionsPerByte * traffic.moved_bytes;
    const std::int64_t in_flight =
        is_small ? kBytesInFlightPerThread / 2 : kBytesInFlightPerThread * (is_busy ? 2 : 1);
    chosen.vectors_per_thread =
        std::clamp<std::int64_t>(in_flight / (chosen.vector * traffic.loaded_bytes), 1, most_unrolled);
    // The thread at a ragged end would wait for each of its loads in turn, after all others have finished.
    const bool is_ragged =
        chosen.vector > 1 &&
        sizes.multiple_of(group.size_of(last_axes(group, chosen.row_axes))) < chosen.vector;
    if (is_small && is_ragged && traffic.loads > 1)
      chosen.vectors_per_thread =
          std::max(chosen.vectors_per_thread, std::min<std::int64_t>(most_unrolled, 2));
  }
  return chosen;
}

ElementwiseParameters choose_for_cpu(const Group& group, const SizeClass& sizes) {
  if (group.rank() == 0) return {};
  const int row_axes = axes_under_vector(group, sizes, group.all_axes(), kCpuVector);
  if (row_axes > 1 && sizes.axis_limits.end()[-2] <= kMostCpuGatheredRow / sizes.axis_limits.back())
    return {.vector = kCpuVector, .row_axes = row_axes, .rows_per_thread = kCpuRowsSharingGathers};
  const std::int64_t in_row = ceil_quotient(sizes.axis_limits.back(), kCpuVector);
  const std::int64_t rows = group.rank() > 1 ? kCpuVectorsPerBlock / in_row : 1;
  // A row's border is stored outside the loop along it, which blocks therefore cannot share.
  const auto is_border = [&](NodeId store) { return group[store].axes != group.all_axes(); };
  if (std::ranges::any_of(group.nodes_of(Kind::Store), is_border))
    return {.vector = kCpuVector, .rows_per_thread = std::max(rows, kLeastCpuBorderedRows)};
  if (rows > 1) return {.vector = kCpuVector, .rows_per_thread = rows};
  return {.vector = kCpuVector, .vectors_per_thread = kCpuVectorsPerBlock};
}

/// A load that varies along only one of a row's axes is a gather, which all the rows of a block can share.
void gather_once(Schedule& schedule, Nest nest, int row_axes) {
  const Group& group = schedule.group;
  const AxisSet row = last_axes(group, row_axes);
  nest.erase(nest.begin() + 1);
  for (const NodeId load : group.nodes_of(Kind::Load)) {
    const AxisSet axes = group[load].axes & last_axes(group, row_axes + 1);
    if (axes != 0 && axes != row && fuse::contains(row, axes)) schedule.placements[load] = {true, nest, 1};
  }
}

void apply_to_cpu(const ElementwiseParameters& parameters, Schedule& schedule) {
  Nest nest = loops_over(schedule.group.all_axes());
  NestEditor editor(schedule.tree, nest);
  std::vector<AxisId> axes = axes_in(schedule.group.all_axes());
  vectorize_last(editor, axes, parameters.row_axes, parameters.vector);
  if (parameters.rows_per_thread > 1) {
    axes.pop_back();
    axes.back() = editor.split(axes.back(), parameters.rows_per_thread).first;
  } else if (!axes.empty()) {
    axes.back() = editor.split(axes.back(), parameters.vectors_per_thread).first;
  }
  editor.parallelize(editor.merge(axes), Parallel::Block);
  schedule.follow(nest);
  stream_outputs(schedule);
  if (parameters.row_axes > 1) gather_once(schedule, nest, parameters.row_axes);
}

/// A thread issues all its loads before it waits for the first.
void load_first(const ElementwiseParameters& parameters, Schedule& schedule, const Nest& nest) {
  const Group& group = schedule.group;
  const auto unrolled = std::ranges::find(nest, Parallel::Unroll, &Loop::parallel);
  const std::vector<NodeId> loads = group.nodes_of(Kind::Load);
  const std::int64_t copies = std::max<std::int64_t>(parameters.rows_per_thread, 2);
  if (unrolled == nest.end() || copies * std::ssize(loads) > most_loads(parameters.vector)) return;
  for (const NodeId load : loads) {
    if ((group[load].axes & schedule.tree[unrolled->axis].roots) != 0)
      schedule.cache(load, nest, static_cast<int>(unrolled - nest.begin()), Memory::Registers);
  }
}

void apply_to_gpu(const ElementwiseParameters& parameters, Schedule& schedule) {
  Nest nest = loops_over(schedule.group.all_axes());
  NestEditor editor(schedule.tree, nest);
  const auto unroll = [&](AxisId axis, std::int64_t count) {
    if (count == 1) return axis;
    const auto [rest, unrolled] = editor.split(axis, count);
    editor.parallelize(unrolled, Parallel::Unroll);
    return rest;
  };
  std::vector<AxisId> axes = axes_in(schedule.group.all_axes());
  vectorize_last(editor, axes, parameters.row_axes, parameters.vector);
  if (axes.size() > 1) axes.end()[-2] = unroll(axes.end()[-2], parameters.rows_per_thread);
  const auto [rest, threads] = editor.split(editor.merge(axes), parameters.threads);
  editor.parallelize(threads, Parallel::Thread);
  editor.parallelize(unroll(rest, parameters.vectors_per_thread), Parallel::Block);
  schedule.follow(nest);
  schedule.resident_threads = kLeastResidentThreads;
  load_first(parameters, schedule, nest);
}

}  // namespace

Choice<ElementwiseParameters> choose_elementwise(const Group& group, const SizeClass& sizes,
                                                 const Machine& machine) {
  if (main_reduction(group) != nullptr) return "the group has a reduction";
  return machine.target.is_gpu() ? choose_for_gpu(group, sizes) : choose_for_cpu(group, sizes);
}

void apply(const ElementwiseParameters& parameters, Schedule& schedule, const plan::Target& target) {
  (target.is_gpu() ? apply_to_gpu : apply_to_cpu)(parameters, schedule);
}

std::string describe(const ElementwiseParameters& parameters) {
  return describe({{"vector", parameters.vector},
                   {"row_axes", parameters.row_axes},
                   {"threads", parameters.threads},
                   {"vectors_per_thread", parameters.vectors_per_thread},
                   {"rows_per_thread", parameters.rows_per_thread}});
}

}  // namespace surefuse::schedule
