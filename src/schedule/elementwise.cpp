// Kernels with no reduction: vectors along the fastest axis, and everything else flattened over the machine.
#include <algorithm>

#include "schedule/automatic.h"

namespace surefuse::schedule {
namespace {

using Kind = fuse::Node::Kind;

constexpr std::int64_t kThreads = 128;
// With an SM's 2,048 threads, this is twice the 32 KB in flight that hides the latency of memory.
constexpr std::int64_t kBytesInFlightPerThread = 32;
constexpr std::int64_t kMostUnrolled = 8;
// L1 delivers 128 bytes a cycle, and DRAM an SM's share of about five 16-bit elements.
constexpr std::int64_t kMostRepeatedBytes = 8;
constexpr std::int64_t kRowsSharingLoads = 4;
// Loading everything first holds it all in registers at once.
constexpr std::size_t kMostLoadsFirst = 8;
// 4,096 elements make the arithmetic that starts a block negligible, and still leave many blocks to share
// out.
constexpr std::int64_t kCpuVectorsPerBlock = 256;

/// Whether every access that spans all the axes walks them as one, so that vectors may cross the ends of
/// rows.
bool large_accesses_are_dense(const Group& group) {
  Expr flat;
  for (int axis = 0; axis < group.rank(); ++axis) flat = flat * group.extents[axis] + Expr::axis(axis);
  return std::all_of(group.nodes.begin(), group.nodes.end(), [&](const fuse::Node& node) {
    const bool aligned = node.is_access() && group.arguments[node.number].aligned;
    return !node.is_access() || node.axes != group.all_axes() || (node.index == flat && aligned);
  });
}

std::int64_t narrowest_store_or_load(const Group& group) {
  std::int64_t bytes = 8;
  for (const fuse::Node& node : group.nodes) {
    if (node.is_access() && node.axes == group.all_axes())
      bytes = std::min<std::int64_t>(bytes, size_of(node.dtype));
  }
  return bytes;
}

std::int64_t bytes_loaded_per_element(const Group& group) {
  std::int64_t bytes = 0;
  for (const NodeId load : group.nodes_of(Kind::Load)) {
    // A guarded load is one side of a concatenation, and shares the elements with the others.
    if (group[load].axes == group.all_axes() && group[load].guards.empty())
      bytes += size_of(group[load].dtype);
  }
  return std::max<std::int64_t>(bytes, narrowest_store_or_load(group));
}

/// Whether the loads that repeat from row to row are so large that the first-level cache would set the pace.
bool repeats_much(const Group& group) {
  std::int64_t bytes = 0;
  for (const NodeId load : group.nodes_of(Kind::Load)) {
    const AxisSet last_two = group[load].axes >> (group.rank() - 2);
    if (last_two == 0b10) bytes += size_of(group[load].dtype);
  }
  return bytes >= kMostRepeatedBytes;
}

void arrange_for_gpu(Schedule& schedule, Nest& nest) {
  const Group& group = schedule.group;
  NestEditor editor(schedule.tree, nest);
  std::vector<AxisId> axes = axes_in(group.all_axes());
  std::int64_t lanes = axes.empty() ? 1 : gpu_vector(schedule, axes.back());
  const std::int64_t full_width = std::min(16 / narrowest_store_or_load(group), plan::kWidestVector);
  if (!axes.empty() && lanes < full_width && large_accesses_are_dense(group)) {
    axes = {editor.merge(axes)};
    lanes = full_width;
  }
  if (!axes.empty()) axes.back() = vectorize(editor, axes.back(), lanes);

  const bool is_small = schedule.sizes().kept_limit <= kSmallKernel;
  if (axes.size() >= 2 && !is_small && repeats_much(group)) {
    const auto [outer, rows] = editor.split(axes.end()[-2], kRowsSharingLoads);
    axes.end()[-2] = outer;
    const auto [blocks, threads] = editor.split(editor.merge(axes), kThreads);
    editor.parallelize(blocks, Parallel::Block);
    editor.parallelize(threads, Parallel::Thread);
    return editor.parallelize(rows, Parallel::Unroll);
  }

  // A small kernel finishes soonest with its work spread over as many threads as it has vectors.
  const std::int64_t in_flight = kBytesInFlightPerThread / (is_small ? 2 : 1);
  const std::int64_t unrolled =
      std::clamp<std::int64_t>(in_flight / (lanes * bytes_loaded_per_element(group)), 1, kMostUnrolled);
  const auto [rest, threads] = editor.split(editor.merge(axes), kThreads);
  editor.parallelize(threads, Parallel::Thread);
  if (unrolled == 1) return editor.parallelize(rest, Parallel::Block);
  const auto [blocks, repeats] = editor.split(rest, unrolled);
  editor.parallelize(blocks, Parallel::Block);
  editor.parallelize(repeats, Parallel::Unroll);
}

void arrange_for_cpu(Schedule& schedule, Nest& nest) {
  NestEditor editor(schedule.tree, nest);
  std::vector<AxisId> axes = axes_in(schedule.group.all_axes());
  if (!axes.empty()) {
    const AxisId vectors = vectorize(editor, axes.back(), kCpuVector);
    const std::int64_t rows =
        kCpuVectorsPerBlock / std::min(schedule.tree[vectors].limit, kCpuVectorsPerBlock);
    if (rows > 1 && axes.size() > 1) {
      axes.pop_back();
      axes.back() = editor.split(axes.back(), rows).first;
    } else {
      axes.back() = editor.split(vectors, kCpuVectorsPerBlock).first;
    }
  }
  editor.parallelize(editor.merge(axes), Parallel::Block);
}

}  // namespace

Declined schedule_elementwise(Schedule& schedule, const Machine& machine) {
  const Group& group = schedule.group;
  if (main_reduction(group) != nullptr) return "the group has a reduction";
  Nest nest = loops_over(group.all_axes());
  if (machine.target.is_gpu()) {
    arrange_for_gpu(schedule, nest);
    schedule.resident_threads = kThreadsWithAmpleRegisters;
  } else {
    arrange_for_cpu(schedule, nest);
  }
  schedule.follow(nest);
  if (!machine.target.is_gpu()) stream_outputs(schedule);

  // A thread issues all its loads before it waits for the first.
  const auto unrolled = std::find_if(nest.begin(), nest.end(),
                                     [](const Loop& loop) { return loop.parallel == Parallel::Unroll; });
  const std::vector<NodeId> loads = group.nodes_of(Kind::Load);
  if (unrolled == nest.end() || loads.size() > kMostLoadsFirst) return std::nullopt;
  for (const NodeId load : loads) {
    if ((group[load].axes & schedule.tree[unrolled->axis].roots) != 0)
      schedule.cache(load, nest, static_cast<int>(unrolled - nest.begin()), Memory::Registers);
  }
  return std::nullopt;
}

}  // namespace surefuse::schedule
