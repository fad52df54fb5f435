#include <algorithm>

#include "fuse/fuse.h"

namespace surefuse::fuse {
namespace {

using graph::Variable;

// A shorter one fills no vector.
constexpr std::int64_t kLeastRun = 8;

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

/// Where the last axis of a reduction's operand is not contiguous, but each run of some length is: that
/// length. An instance norm has the batch and the channels as one axis, which channels-last memory does not.
std::optional<Expr> contiguous_run(const Group& group, const Node& load) {
  const int last = group.rank() - 1;
  if (load.kind != Node::Kind::Load || load.axes != group.all_axes()) return std::nullopt;
  for (const graph::Term& term : load.index.terms()) {
    for (const graph::Atom& atom : term.factors) {
      if (!atom.compound || atom.compound->kind != graph::Compound::Kind::FloorDiv ||
          atom.compound->left != Expr::axis(last))
        continue;
      const Expr& run = atom.compound->right;
      if (group.value_of(run) < kLeastRun || !graph::exact_div(group.extents[last], run)) continue;
      std::vector<graph::Term> rest = load.index.terms();
      std::erase_if(rest,
                    [&](const graph::Term& each) { return std::ranges::count(each.factors, atom) > 0; });
      if (linear_coefficient(Expr(std::move(rest)), {Variable::Kind::Axis, last}) == Expr(1)) return run;
    }
  }
  return std::nullopt;
}

void split_last_axis(Group& group, const Expr& run) {
  const int outer = group.rank() - 1;
  group.extents[outer] = *graph::exact_div(group.extents[outer], run);
  group.extents.push_back(run);
  const Ranges ranges = [&](Variable variable) { return group.range_of(variable); };
  for (Node& node : group.nodes) {
    replace_variables(node, [&](Variable variable) {
      return Expr(variable) == Expr::axis(outer) ? Expr::axis(outer) * run + Expr::axis(outer + 1)
                                                 : Expr(variable);
    });
    node.index = simplify(node.index, ranges);
    if (contains(node.axes, axis_bit(outer))) node.axes |= axis_bit(outer + 1);
  }
}

void split_into_runs(Group& group) {
  const std::vector<NodeId> reductions = group.nodes_of(Node::Kind::Reduce);
  const auto keeps_last_axis = [&](NodeId reduction) {
    return !group[reduction].reduced.empty() &&
           std::ranges::count(group[reduction].reduced, group.rank() - 1) == 0;
  };
  if (reductions.empty() || group.rank() == kMostAxes || !std::ranges::all_of(reductions, keeps_last_axis))
    return;
  for (const Node& node : group.nodes) {
    if (const std::optional<Expr> run = contiguous_run(group, node)) return split_last_axis(group, *run);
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
