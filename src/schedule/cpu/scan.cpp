#include "schedule/cpu/scan.h"

#include <algorithm>

#include "schedule/recipes.h"

namespace surefuse::schedule {
namespace {

using Kind = fuse::Node::Kind;

NodeId scan_of(const Group& group) { return group.nodes_of(Kind::Reduce).front(); }

bool is_cast(const fuse::Node& node) { return node.kind == Kind::Apply && node.op == graph::Op::Cast; }

std::vector<NodeId> users_of(const Group& group, NodeId value) {
  std::vector<NodeId> users;
  for (NodeId id = value; id < std::ssize(group.nodes); ++id) {
    if (std::ranges::count(group[id].operands, value) > 0) users.push_back(id);
  }
  return users;
}

/// A copy that only the scan reads, since no other user could read it transposed. It is taken before the
/// operand is widened.
NodeId copy_operand(Schedule& schedule) {
  Group& group = schedule.group;
  const NodeId operand = group[scan_of(group)].operands.front();
  const bool is_widened = is_cast(group[operand]) && users_of(group, operand).size() == 1;
  const NodeId copy = fuse::insert_copy(group, is_widened ? operand : scan_of(group));
  group.nodes[copy].axes = group.all_axes();
  schedule.placements.resize(group.nodes.size());
  return copy;
}

/// The scan, or what it is narrowed to.
NodeId result_of(const Group& group) {
  const std::vector<NodeId> users = users_of(group, scan_of(group));
  return users.size() == 1 && is_cast(group[users.front()]) ? users.front() : scan_of(group);
}

}  // namespace

void scan_piece_by_piece(Schedule& schedule, Nest nest, AxisId steps, std::int64_t piece) {
  NestEditor editor(schedule.tree, nest);
  vectorize(editor, editor.split(steps, piece).second, kCpuVector);
  blocks_first_vector_last(nest);
  schedule.follow(nest);
  const NodeId scan = scan_of(schedule.group);
  const int position = static_cast<int>(nest.size()) - 2;
  schedule.cache(schedule.group[scan].operands.front(), nest, position, Memory::Registers);
  schedule.placements[scan].position = position;
  schedule.placements[scan].loops.back().parallel = Parallel::Unroll;
}

void scan_transposed(Schedule& schedule, Nest nest, AxisId rows, AxisId steps) {
  NestEditor editor(schedule.tree, nest);
  const auto [squares, step] = editor.split(steps, kCpuVector);
  editor.reorder({squares, rows, step});
  Nest across = nest;
  std::swap(across.end()[-1], across.end()[-2]);
  nest.back().parallel = across.back().parallel = Parallel::Vectorize;

  const NodeId operand = copy_operand(schedule);
  const Group& group = schedule.group;
  const NodeId result = result_of(group);
  Nest storing = nest;
  unroll_square_if_brief(nest, group, {operand});
  unroll_square_if_brief(storing, group, group.nodes_of(Kind::Store), {result});
  schedule.follow(storing);
  const int position = static_cast<int>(nest.size()) - 2;
  schedule.cache(operand, nest, position, Memory::Registers);
  schedule.cache(scan_of(group), across, position + 1, Memory::Registers);
  schedule.cache(result, across, position, Memory::Registers);
  schedule.placements[operand].is_transposed = schedule.placements[result].is_transposed = true;
}

}  // namespace surefuse::schedule
