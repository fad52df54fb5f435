#include "schedule/recipes.h"

#include <algorithm>
#include <bit>
#include <span>

#include "fuse/repetition.h"
#include "schedule/loop_tree.h"

namespace surefuse::schedule {
namespace {

// A cache line that is streamed in part costs more than one that is stored.
constexpr std::int64_t kLeastStreamedRun = 256;
constexpr std::int64_t kLeastVectorsInRow = 3;
constexpr std::int64_t kMostBatchBytes = 256;
// With more, unrolling gains nothing and doubles the time to compile.
constexpr int kMostCodeOfUnrolledSquare = 12;

}  // namespace

std::int64_t full_vector(DType dtype) {
  return std::min<std::int64_t>(kWidestAccessBytes / size_of(dtype), plan::kWidestVector);
}

std::int64_t gpu_vector(const Group& group, const SizeClass& sizes, AxisId axis) {
  // Only the accesses that span the most axes count: the others are mostly served by the cache.
  std::pair<int, std::int64_t> best{0, 1};
  for (const fuse::Node& node : group.nodes) {
    if (!node.is_access() || fuse::unit_stride_axis(node) != axis) continue;
    const std::int64_t alignment =
        group.arguments[node.number].aligned ? sizes.multiple_of(node.index - Expr::axis(axis)) : 1;
    const std::int64_t lanes = std::min(alignment, full_vector(node.dtype));
    best = std::max(best, std::pair(std::popcount(node.axes), lanes));
  }
  return std::min(best.second, sizes.multiple_of(group.extents[axis]));
}

AxisSet last_axes(const Group& group, int count) {
  return group.all_axes() & ~(fuse::axis_bit(group.rank() - count) - 1);
}

int axes_under_vector(const Group& group, const SizeClass& sizes, AxisSet allowed, std::int64_t lanes) {
  const auto extent_of = [&](int count) { return group.size_of(last_axes(group, count)); };
  const auto lies_at = [&](int axis, const Expr& stride) {
    return std::ranges::all_of(group.nodes, [&](const fuse::Node& node) {
      return !node.is_access() || node.axes != group.all_axes() ||
             fuse::linear_coefficient(node.index, {graph::Variable::Kind::Axis, axis}) == stride;
    });
  };
  if (group.rank() < 3 || !lies_at(group.rank() - 1, 1)) return 1;
  const std::int64_t fastest = sizes.axis_limits.back();
  const bool is_short = fastest < kLeastVectorsInRow * lanes && fastest % lanes != 0;
  const bool fits = fuse::contains(allowed, last_axes(group, 2)) && lies_at(group.rank() - 2, extent_of(1));
  return is_short && fits && sizes.multiple_of(extent_of(2)) >= lanes ? 2 : 1;
}

void vectorize_last(NestEditor& editor, std::vector<AxisId>& axes, int count, std::int64_t lanes) {
  if (axes.empty()) return;
  const AxisId row = editor.merge({axes.end() - count, axes.end()});
  axes.resize(axes.size() - count);
  axes.push_back(vectorize(editor, row, lanes));
}

AxisId vectorize(NestEditor& editor, AxisId axis, std::int64_t lanes) {
  if (lanes == 1) return axis;
  const auto [rest, vector] = editor.split(axis, lanes);
  editor.parallelize(vector, Parallel::Vectorize);
  return rest;
}

void load_in_batches(Schedule& schedule, Nest nest, AxisId loop, std::int64_t batch) {
  NestEditor editor(schedule.tree, nest);
  const AxisId unrolled = editor.split(loop, batch).second;
  editor.parallelize(unrolled, Parallel::Unroll);
  schedule.follow(nest);
  const Group& group = schedule.group;
  const int position = static_cast<int>(&editor[unrolled] - nest.data());
  std::int64_t elements = 1;
  for (const Loop& inner : std::span(nest).subspan(position)) {
    if (inner.parallel != Parallel::Thread) elements *= schedule.tree[inner.axis].limit;
  }

  std::int64_t bytes = 0;
  for (const NodeId load : group.nodes_of(fuse::Node::Kind::Load)) {
    Placement& placement = schedule.placements[load];
    const std::int64_t more = elements * size_of(group[load].dtype);
    if (placement.is_stage || group.arguments[group[load].number].aliased ||
        (group[load].axes & schedule.tree[loop].roots) == 0 || bytes + more > kMostBatchBytes)
      continue;
    const bool follows_vector =
        nest.back().parallel != Parallel::Vectorize || fuse::unit_stride_axis(group[load]) >= 0;
    if (!follows_vector || !group[load].operands.empty()) continue;
    schedule.cache(load, nest, position, Memory::Registers);
    // A load that two passes need cannot be inside the loop of one.
    if (build_loop_tree(schedule)) {
      bytes += more;
    } else {
      placement = {};
    }
  }
}

void prefetch(Schedule& schedule, const plan::Target& target, AxisId axis, std::int64_t distance,
              NodeId stage) {
  const Group& group = schedule.group;
  if (target.kind == plan::Target::Kind::Hip || axis >= group.rank()) return;
  // Along their rows, all the warps would ask for the same line of a shared operand, and queue for it.
  const bool is_along_row = std::ranges::count(main_reduction(group)->reduced, axis) > 0;
  const AxisSet spanned = is_along_row ? group.all_axes() : fuse::axis_bit(axis);
  for (const NodeId load : group.nodes_of(fuse::Node::Kind::Load)) {
    if (fuse::contains(group[load].axes, spanned) && group[load].operands.empty())
      schedule.placements[load].lookahead = {axis, distance, stage};
  }
}

void stream_outputs(Schedule& schedule) {
  const Group& group = schedule.group;
  for (const NodeId store : group.nodes_of(fuse::Node::Kind::Store)) {
    const fuse::Argument& argument = group.arguments[group[store].number];
    Placement& placement = schedule.placements[store];
    // An update in place has read the line already.
    placement.may_stream =
        group[store].axes == group.all_axes() && !argument.aliased && !placement.loops.empty() &&
        schedule.tree[placement.loops.back().axis].limit == kCpuVector &&
        schedule.tree[group.rank() - 1].limit >= kLeastStreamedRun / size_of(argument.dtype);
  }
}

void unroll_square_if_brief(Nest& nest, const Group& group, const std::vector<NodeId>& results,
                            const std::vector<NodeId>& given) {
  std::vector<bool> is_needed(group.nodes.size());
  for (const NodeId result : results) is_needed[result] = true;
  int code = 0;
  for (NodeId id = std::ssize(group.nodes) - 1; id >= 0; --id) {
    if (!is_needed[id] || std::ranges::count(given, id) > 0) continue;
    code += group[id].kind == fuse::Node::Kind::Apply ? fuse::code_size_of(group[id].op) : 1;
    for (const NodeId operand : group[id].operands) is_needed[operand] = true;
  }
  if (code <= kMostCodeOfUnrolledSquare) nest.end()[-2].parallel = Parallel::Unroll;
}

void blocks_first_vector_last(Nest& nest) {
  std::stable_partition(nest.begin(), nest.end(),
                        [](const Loop& loop) { return loop.parallel == Parallel::Block; });
  std::stable_partition(nest.begin(), nest.end(),
                        [](const Loop& loop) { return loop.parallel != Parallel::Vectorize; });
}

}  // namespace surefuse::schedule
