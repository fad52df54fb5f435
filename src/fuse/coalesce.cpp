#include <algorithm>

#include "fuse/fuse.h"
#include "fuse/runs.h"

namespace surefuse::fuse {
namespace {

using graph::Variable;

bool can_merge(const Group& group, const Node& node, int outer) {
  const int inner = outer + 1;
  const AxisSet both = axis_bit(outer) | axis_bit(inner);
  for (const AxisSet set : {node.axes, axis_set(node.reduced)}) {
    if ((set & both) != 0 && !contains(set, both)) return false;
  }
  const auto place = std::find(node.reduced.begin(), node.reduced.end(), outer);
  const bool order_matters = node.order.is_fixed() || node.is_scan();
  if (order_matters && place != node.reduced.end() && (place + 1 == node.reduced.end() || place[1] != inner))
    return false;

  bool walks_as_one = true;
  for_each_expr(node, [&](const Expr& expr) {
    const auto outer_step = linear_coefficient(expr, {Variable::Kind::Axis, outer});
    const auto inner_step = linear_coefficient(expr, {Variable::Kind::Axis, inner});
    walks_as_one = walks_as_one && outer_step && inner_step && is_size(*outer_step) && is_size(*inner_step) &&
                   group.value_of(*outer_step) == group.value_of(*inner_step * group.extents[inner]);
  });
  return walks_as_one;
}

/// The inner axis takes over both, and the axes after the outer one move down.
void merge(Group& group, int outer) {
  group.extents[outer + 1] = group.extents[outer] * group.extents[outer + 1];
  group.extents.erase(group.extents.begin() + outer);
  const AxisSet before = axis_bit(outer) - 1;
  for (Node& node : group.nodes) {
    replace_variables(node, [&](Variable variable) {
      if (variable.kind != Variable::Kind::Axis || variable.id < outer) return Expr(variable);
      return variable.id == outer ? Expr(0) : Expr::axis(variable.id - 1);
    });
    node.axes = (node.axes & before) | ((node.axes >> 1) & ~before);
    std::erase(node.reduced, outer);
    for (int& axis : node.reduced) axis -= axis > outer ? 1 : 0;
  }
}

}  // namespace

Group coalesce(Group group) {
  split_into_runs(group);
  for (int outer = group.rank() - 2; outer >= 0; --outer) {
    const auto allows = [&](const Node& node) { return can_merge(group, node, outer); };
    if (std::all_of(group.nodes.begin(), group.nodes.end(), allows)) merge(group, outer);
  }
  return group;
}

}  // namespace surefuse::fuse
