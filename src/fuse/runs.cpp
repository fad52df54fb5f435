#include "fuse/runs.h"

#include <algorithm>
#include <set>

namespace surefuse::fuse {
namespace {

using graph::Variable;

// A shorter one fills no vector.
constexpr std::int64_t kLeastRun = 8;

/// The axis keeps the outer part, and a new one after it has `run` elements.
struct Split {
  int axis = 0;
  Expr run;

  auto operator<=>(const Split&) const = default;
};

/// Those that its expressions mention, and those of its operands.
AxisSet axes_used(const Group& group, const Node& node) {
  AxisSet axes = 0;
  for_each_expr(node, [&](const Expr& expr) {
    for (const Variable variable : graph::variables_of(expr))
      axes |= variable.kind == Variable::Kind::Axis ? axis_bit(variable.id) : 0;
  });
  for (const NodeId operand : node.operands) axes |= group[operand].axes;
  return axes;
}

Group split_axis(Group group, const Split& split) {
  const int outer = split.axis;
  group.extents[outer] = *graph::exact_div(group.extents[outer], split.run);
  group.extents.insert(group.extents.begin() + outer + 1, split.run);
  const Ranges ranges = [&](Variable variable) { return group.range_of(variable); };
  const AxisSet before = axis_bit(outer) - 1;
  for (Node& node : group.nodes) {
    replace_variables(node, [&](Variable variable) {
      if (variable.kind != Variable::Kind::Axis || variable.id < outer) return Expr(variable);
      return Expr::axis(variable.id + 1) + (variable.id == outer ? Expr::axis(outer) * split.run : 0);
    });
    node.index = simplify(node.index, ranges);
    for (Expr& guard : node.guards) guard = simplify(guard, ranges);
    node.axes = (node.axes & (before | axis_bit(outer))) | (node.axes & ~before) << 1;
    const bool has_own_axes =
        node.kind == Node::Kind::Store || node.kind == Node::Kind::Reduce || node.kind == Node::Kind::Counter;
    if (!has_own_axes) node.axes &= axes_used(group, node);
  }
  return group;
}

/// Those that would take a division out of the load's index.
std::vector<Split> splits_for(const Group& group, const Node& load) {
  std::vector<Split> splits;
  for (const graph::Term& term : load.index.terms()) {
    for (const graph::Atom& atom : term.factors) {
      if (!atom.compound || atom.compound->kind != graph::Compound::Kind::FloorDiv) continue;
      const std::optional<Variable> axis = atom.compound->left.variable();
      const Expr& run = atom.compound->right;
      if (axis && axis->kind == Variable::Kind::Axis && group.value_of(run) >= kLeastRun &&
          graph::exact_div(group.extents[axis->id], run))
        splits.push_back({axis->id, run});
    }
  }
  return splits;
}

/// A reduction has no tiles, so it gains only by vectors across its rows. Only the last axis is then split,
/// and the reduced ones keep their numbers.
bool may_split(const Group& group, int axis) {
  const std::vector<NodeId> reductions = group.nodes_of(Node::Kind::Reduce);
  const auto keeps_axis = [&](NodeId id) {
    return !group[id].reduced.empty() && std::ranges::count(group[id].reduced, axis) == 0;
  };
  if (!reductions.empty()) return axis == group.rank() - 1 && std::ranges::all_of(reductions, keeps_axis);
  // A row's border needs the row whole, and a store that accumulates has a scheduler of its own.
  return std::ranges::all_of(group.nodes_of(Node::Kind::Store), [&](NodeId store) {
    return group[store].axes == group.all_axes() && !group[store].accumulates();
  });
}

bool has_runs(const Group& group, const Node& load) {
  const int contiguous = unit_stride_axis(load);
  if (contiguous < 0 || group.value_of(group.extents[contiguous]) < kLeastRun) return false;
  if (!group.nodes_of(Node::Kind::Reduce).empty()) return contiguous == group.rank() - 1;
  // What is only repeated comes from the cache, and is not worth the other accesses' long rows.
  return load.axes == group.all_axes();
}

std::optional<Group> with_further_split(const Group& group) {
  if (group.rank() == kMostAxes) return std::nullopt;
  // Many loads may differ only in their offsets.
  std::set<Split> tried;
  for (const NodeId load : group.nodes_of(Node::Kind::Load)) {
    if (!is_scattered_load(group, group[load])) continue;
    for (const Split& split : splits_for(group, group[load])) {
      if (!tried.insert(split).second || !may_split(group, split.axis)) continue;
      if (Group trial = split_axis(group, split); has_runs(trial, trial[load])) return trial;
    }
  }
  return std::nullopt;
}

}  // namespace

bool is_scattered_load(const Group& group, const Node& node) {
  return node.kind == Node::Kind::Load && node.axes == group.all_axes() && unit_stride_axis(node) < 0;
}

void split_into_runs(Group& group) {
  while (std::optional<Group> split = with_further_split(group)) group = std::move(*split);
}

}  // namespace surefuse::fuse
