#include "schedule/schedule.h"

#include <algorithm>
#include <array>
#include <iterator>

#include "support/format.h"

namespace surefuse::schedule {
namespace {

using Kind = fuse::Node::Kind;

std::string spell_extent(const Schedule& schedule, AxisId id) {
  const Axis& axis = schedule.tree[id];
  if (axis.extent.constant()) return std::to_string(*axis.extent.constant());
  const auto operand = [&](AxisId part) {
    const std::string text = spell_extent(schedule, part);
    return text.find(' ') == std::string::npos ? text : "(" + text + ")";
  };
  if (axis.kind == Axis::Kind::Shifted) return operand(axis.source) + " shifted";
  if (axis.kind == Axis::Kind::Merged) return operand(axis.source) + "*" + operand(axis.partner);
  if (axis.kind != Axis::Kind::Outer) return schedule.group.spell(axis.extent);
  if (!schedule.tree[id + 1].extent.constant()) return formatted("up to {}", axis.limit);
  return operand(axis.source) + "/" + operand(id + 1);
}

}  // namespace

Schedule::Schedule(Group scheduled, SizeClass sizes)
    : group(std::move(scheduled)), tree(group, std::move(sizes)), placements(group.nodes.size()) {}

void Schedule::follow(const Nest& loops) {
  for (NodeId node = 0; node < std::ssize(placements); ++node) {
    if (group[node].kind != Kind::Store && group[node].kind != Kind::Reduce) continue;
    Placement& placement = placements[node] = {.is_stage = true};
    std::copy_if(loops.begin(), loops.end(), std::back_inserter(placement.loops), [&](const Loop& loop) {
      return fuse::contains(group[node].loop_axes(), tree[loop.axis].roots);
    });
    if (group[node].kind != Kind::Reduce) continue;
    const auto unshared = std::find_if(placement.loops.begin(), placement.loops.end(), [](const Loop& loop) {
      return loop.parallel == Parallel::Unroll || loop.parallel == Parallel::Vectorize;
    });
    placement.position =
        group[node].is_scan() ? unshared - placement.loops.begin() : first_reduced_loop(node);
  }
}

void Schedule::cache(NodeId node, const Nest& loops, int position, Memory memory) {
  Placement placement{true, Nest(loops.begin(), loops.begin() + position), position, memory};
  // A merged loop brings in the other axes of the merge, and then every loop over those is needed too.
  AxisSet needed = group[node].axes;
  for (AxisSet before = 0; before != needed;) {
    before = needed;
    for (const Loop& loop : loops)
      needed |= (tree[loop.axis].roots & needed) != 0 ? tree[loop.axis].roots : 0;
  }
  std::copy_if(loops.begin() + position, loops.end(), std::back_inserter(placement.loops),
               [&](const Loop& loop) { return (tree[loop.axis].roots & needed) != 0; });
  placements[node] = std::move(placement);
}

bool Schedule::is_over_reduced_axis(NodeId node, const Loop& loop) const {
  return (tree[loop.axis].roots & fuse::axis_set(group[node].reduced)) != 0;
}

bool Schedule::reduces(NodeId node, const Loop& loop) const {
  return loop.parallel != Parallel::Block && is_over_reduced_axis(node, loop);
}

int Schedule::first_reduced_loop(NodeId node) const {
  const Nest& loops = placements[node].loops;
  const auto inside = [&](const Loop& loop) {
    return reduces(node, loop) || loop.parallel == Parallel::Vectorize;
  };
  return static_cast<int>(std::find_if(loops.begin(), loops.end(), inside) - loops.begin());
}

Nest Schedule::buffered_loops(NodeId node) const {
  const Placement& placement = placements[node];
  Nest loops(placement.loops.begin() + placement.position, placement.loops.end());
  std::erase_if(loops, [&](const Loop& loop) { return !group[node].is_scan() && reduces(node, loop); });
  return loops;
}

void Schedule::pass_on_consumers(NodeId node, std::vector<std::vector<NodeId>>& found) const {
  const std::vector<NodeId> through = placements[node].is_stage ? std::vector{node} : found[node];
  for (const NodeId operand : group[node].operands) {
    std::vector<NodeId> both;
    std::set_union(through.begin(), through.end(), found[operand].begin(), found[operand].end(),
                   std::back_inserter(both));
    found[operand] = std::move(both);
  }
}

std::vector<std::vector<NodeId>> Schedule::consumers() const {
  std::vector<std::vector<NodeId>> found(placements.size());
  for (NodeId node = std::ssize(found) - 1; node >= 0; --node) pass_on_consumers(node, found);
  return found;
}

std::string Schedule::describe(NodeId node, const Loop& loop) const {
  const std::string text =
      (is_over_reduced_axis(node, loop) ? "reduce " : "") + spell_extent(*this, loop.axis);
  return loop.parallel == Parallel::Serial ? text : text + " " + name_of(loop.parallel);
}

const char* name_of(Parallel parallel) {
  constexpr std::array kNames{"serial", "block", "cluster", "thread", "vectorize", "unroll"};
  return kNames[static_cast<int>(parallel)];
}

}  // namespace surefuse::schedule
