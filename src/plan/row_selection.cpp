// Picks rows before they are reduced: `layer_norm(x)[:, 0]` becomes `layer_norm(x[:, 0])`. Only the rows that
// are wanted are then computed, and they are stored by the kernel that reduces them.
#include <algorithm>
#include <map>
#include <optional>

#include "graph/binding.h"
#include "plan/passes.h"

namespace surefuse::plan {
namespace {

using graph::Node;
using graph::Op;
using graph::Program;
using graph::ValueId;

/// A `Slice` or `Gather` that leaves the last axes whole, with the nodes that are computed only for it.
struct Selection {
  int picked_axes = 0;           // how many leading axes it may pick from
  ValueId earliest = 0;          // an opaque step stands before this node
  std::vector<ValueId> members;  // users first
  bool has_reduction = false;
};

int rank_of(const Node& node) { return static_cast<int>(node.shape.size()); }

/// Whether a gather's index on `axis` varies along no other.
bool is_own_index(const Program& program, const Node& gather, int axis) {
  const graph::Shape& shape = program[gather.operands[1 + axis]].shape;
  const int position = axis - (rank_of(gather) - static_cast<int>(shape.size()));
  return position >= 0 && shape[position] == gather.shape[axis] && graph::product(shape) == shape[position];
}

bool leaves_whole(const Program& program, const Node& view, int axis) {
  if (view.shape[axis] != program[view.operands[0]].shape[axis]) return false;
  if (view.op == Op::Slice) return view.sizes[axis] == 0 && view.steps[axis] == 1;
  ValueId index = view.operands[1 + axis];
  while (program[index].op == Op::Reshape) index = program[index].operands[0];
  return program[index].op == Op::Iota;
}

std::optional<Selection> as_selection(const Program& program, ValueId id,
                                      std::span<const std::int64_t> symbols) {
  const Node& view = program[id];
  if (view.op != Op::Slice && view.op != Op::Gather) return {};
  const Node& whole = program[view.operands[0]];
  if (rank_of(view) != rank_of(whole)) return {};
  Selection selection;
  for (int axis = 0; axis < rank_of(view); ++axis) {
    if (view.op == Op::Gather && !is_own_index(program, view, axis)) return {};
    if (leaves_whole(program, view, axis)) continue;
    const bool repeats_rows =
        graph::evaluate(view.shape[axis], symbols) > graph::evaluate(whole.shape[axis], symbols);
    if (repeats_rows || whole.shape[axis] == 1) return {};
    selection.picked_axes = axis + 1;
  }
  selection.earliest = first_since_step(program, id);
  return selection;
}

bool spans_rows(const Node& node, const Node& view, int picked_axes) {
  const int missing = rank_of(view) - rank_of(node);
  for (int axis = missing; axis < picked_axes; ++axis) {
    if (node.shape[axis - missing] != 1) return true;
  }
  return false;
}

/// Whether each row of the result depends only on the same row of the operands.
bool is_row_by_row(const Program& program, const Node& node, const Node& view, int picked_axes) {
  if (rank_of(node) != rank_of(view) || !spans_rows(node, view, picked_axes)) return false;
  if (graph::is_reduction(node.op))
    return node.axes.front() >= picked_axes && rank_of(program[node.operands[0]]) == rank_of(node);
  if (node.op == Op::Result) return true;
  // A row that is not picked must still raise its fault.
  return graph::is_elementwise(node.op) && !node.is_distinct() && node.op != Op::Require;
}

std::map<ValueId, Selection> find_selections(const Program& program, std::span<const std::int64_t> symbols) {
  constexpr ValueId kUnused = -1;
  constexpr ValueId kShared = -2;
  std::vector<ValueId> owners(program.nodes.size(), kUnused);
  const auto use = [&](ValueId value, ValueId owner) {
    owners[value] = owners[value] == kUnused || owners[value] == owner ? owner : kShared;
  };
  for (const graph::NamedValue& output : program.outputs) use(output.value, kShared);
  for (const graph::OpaqueStep& step : program.steps) {
    for (const ValueId operand : step.operands) use(operand, kShared);
  }

  const std::vector<bool> live = graph::live_nodes(program);
  std::map<ValueId, Selection> selections;
  for (ValueId id = std::ssize(owners) - 1; id >= 0; --id) {
    if (!live[id]) continue;
    const Node& node = program[id];
    ValueId owner = kShared;
    if (const auto found = selections.find(owners[id]);
        found != selections.end() && id >= found->second.earliest &&
        is_row_by_row(program, node, program[found->first], found->second.picked_axes)) {
      owner = found->first;
      found->second.members.push_back(id);
      found->second.has_reduction |= graph::is_reduction(node.op);
    }
    const std::optional<Selection> own = as_selection(program, id, symbols);
    if (own) selections.emplace(id, *own);
    for (std::size_t i = 0; i < node.operands.size(); ++i) use(node.operands[i], own && i == 0 ? id : owner);
  }
  std::erase_if(selections, [](const auto& each) { return !each.second.has_reduction; });
  return selections;
}

/// Computes a selection's members again, from the picked rows of what they read.
class Picker {
 public:
  Picker(Rewriter& out, const Program& source, Node view, int picked_axes)
      : out_(out), source_(source), view_(std::move(view)), picked_axes_(picked_axes) {}

  ValueId run(const std::vector<ValueId>& members) {
    for (auto member = members.rbegin(); member != members.rend(); ++member) {
      Node node = source_[*member];
      if (node.op == Op::Result && !picked_.contains(node.operands[0])) continue;  // of a shared reduction
      for (ValueId& operand : node.operands) operand = picked(operand);
      node.shape = picked_shape(node.shape);
      picked_[*member] = out_.add_for(*member, std::move(node));
    }
    return picked(members.front());
  }

 private:
  graph::Shape picked_shape(graph::Shape shape) const {
    for (int axis = 0; axis < picked_axes_; ++axis) {
      if (shape[axis] != 1) shape[axis] = view_.shape[axis];
    }
    return shape;
  }

  ValueId picked(ValueId old) {
    if (!spans_rows(source_[old], view_, picked_axes_)) return out_.replacement(old);
    if (!picked_.contains(old)) picked_[old] = pick_from(out_.replacement(old));
    return picked_[old];
  }

  ValueId pick_from(ValueId whole) {
    graph::Shape shape = out_[whole].shape;
    const DType dtype = out_[whole].dtype;
    if (shape.size() < view_.shape.size()) {
      shape.insert(shape.begin(), view_.shape.size() - shape.size(), 1);
      whole = out_.add(Op::Reshape, dtype, shape, {whole});
    }
    Node part = view_;
    part.dtype = dtype;
    part.shape = picked_shape(shape);
    part.operands[0] = whole;
    for (int axis = 0; axis < rank_of(part); ++axis) {
      if (axis < picked_axes_ && shape[axis] != 1) continue;
      if (part.op == Op::Gather) {
        part.operands[1 + axis] = every_index(shape, axis);
      } else {
        part.sizes[axis] = 0;
        part.steps[axis] = 1;
      }
    }
    return out_.add(std::move(part));
  }

  ValueId every_index(const graph::Shape& shape, int axis) {
    graph::Shape in_place(shape.size() - axis, 1);
    in_place[0] = shape[axis];
    return out_.add(Op::Reshape, DType::I64, in_place, {out_.add(Op::Iota, DType::I64, {shape[axis]}, {})});
  }

  Rewriter& out_;
  const Program& source_;
  Node view_;
  int picked_axes_;
  std::map<ValueId, ValueId> picked_;
};

}  // namespace

Rewritten select_rows_first(Rewritten current, std::span<const std::int64_t> symbols) {
  // Each round moves the selections that are nearest to a reduction.
  while (true) {
    const std::map<ValueId, Selection> selections = find_selections(current.program, symbols);
    if (selections.empty()) return current;
    Rewriter out(current);
    current = out.run([&](ValueId id, Node node) {
      const auto found = selections.find(id);
      if (found == selections.end()) return out.add(std::move(node));
      const Selection& selection = found->second;
      return Picker(out, current.program, std::move(node), selection.picked_axes).run(selection.members);
    });
  }
}

}  // namespace surefuse::plan
