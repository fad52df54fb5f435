// Tells the reductions over the batch, whose order is free, from those whose bits a row must keep.
#include <algorithm>
#include <bit>
#include <functional>

#include "graph/binding.h"
#include "plan/passes.h"
#include "plan/plan.h"

namespace surefuse::plan {
namespace {

using graph::Node;
using graph::Op;
using graph::ValueId;

/// Bit i stands for axis i.
using Axes = std::uint64_t;

constexpr Axes bit(std::int64_t axis) { return Axes{1} << axis; }

/// The axis of a reshape's result that starts where `axis` of its operand does, if there is one.
Axes reshaped(const graph::Shape& from, int axis, const graph::Shape& to) {
  const graph::Expr before = graph::product(std::span(from).first(axis));
  Axes found = 0;
  graph::Expr passed = 1;
  for (int i = 0; i < std::ssize(to); passed = passed * to[i++]) {
    if (passed != before) continue;
    if (to[i] == from[axis] || (found == 0 && to[i] != 1)) found = bit(i);
  }
  return found;
}

Axes kept(const Node& reduction, const graph::Shape& from, int axis) {
  if (std::ranges::binary_search(reduction.axes, axis)) return 0;
  if (reduction.shape.size() == from.size()) return bit(axis);
  return bit(axis - std::ranges::count_if(reduction.axes, [&](int reduced) { return reduced < axis; }));
}

/// An index is broadcast to the result. The tensor keeps those of its leading axes that nothing is picked
/// from.
Axes gathered(const Node& gather, const graph::Shape& from, int axis, bool is_index) {
  const std::int64_t place = is_index ? axis + std::ssize(gather.shape) - std::ssize(from) : axis;
  return place < std::ssize(gather.shape) && gather.shape[place] == from[axis] ? bit(place) : 0;
}

/// Where an axis of an operand is in the node's result.
Axes carried(const graph::Program& program, const Node& node, ValueId operand, int axis) {
  const graph::Shape& from = program[operand].shape;
  if (graph::is_reduction(node.op) && !graph::is_scan(node.op)) return kept(node, from, axis);
  if (node.op == Op::Gather) return gathered(node, from, axis, operand != node.operands[0]);
  if (node.op == Op::Permute) return bit(std::ranges::find(node.axes, axis) - node.axes.begin());
  if (node.op == Op::Reshape) return reshaped(from, axis, node.shape);
  if (node.op == Op::Slice || node.op == Op::Pad || node.op == Op::Cat || node.op == Op::Sort)
    return bit(axis);
  // What is broadcast may well be a weight, whose leading axis is no batch.
  return from == node.shape ? bit(axis) : 0;
}

Axes contracted(const Node& factor, std::size_t side) {
  return bit(std::max<std::int64_t>(std::ssize(factor.shape) - (side == 0 ? 1 : 2), 0));
}

Axes multiplied(const graph::Program& program, const Node& product, std::size_t side, int axis) {
  const std::int64_t rank = std::ssize(program[product.operands[side]].shape);
  if (bit(axis) == contracted(program[product.operands[side]], side)) return 0;
  // A vector on the left gives the result no axis of rows, and so one axis less than the other operand.
  const std::int64_t added = std::ssize(product.shape) - rank;
  return bit(axis + (axis == rank - 1 ? added : std::max<std::int64_t>(added, 0)));
}

/// As `carried`, but also through broadcasts, products and flattening.
Axes followed(const graph::Program& program, const Node& node, std::size_t position, int axis) {
  const ValueId operand = node.operands[position];
  if (node.op == Op::Matmul) return multiplied(program, node, position, axis);
  if (graph::is_elementwise(node.op) || node.op == Op::Expand)
    return bit(axis + std::ssize(node.shape) - std::ssize(program[operand].shape));
  Axes place = carried(program, node, operand, axis);
  // It is flattened into an earlier one.
  while (node.op == Op::Reshape && place == 0 && axis > 0) place = carried(program, node, operand, --axis);
  return place;
}

bool is_beside_one(const graph::Shape& shape, int axis) {
  return (axis > 0 && shape[axis - 1] == 1) || (axis + 1 < std::ssize(shape) && shape[axis + 1] == 1);
}

/// Calls `visit(operand, its axis, the result's axis)` for each pair of axes that must be equally long. An
/// extent of 1 ties nothing, since it may be broadcast.
void for_each_tie(const graph::Program& program, const Node& node, auto visit) {
  for (std::size_t position = node.op == Op::Gather ? 1 : 0; position < node.operands.size(); ++position) {
    const graph::Shape& from = program[node.operands[position]].shape;
    for (int axis = 0; axis < std::ssize(from); ++axis) {
      const Axes place = followed(program, node, position, axis);
      const int index = std::countr_zero(place);
      if (index >= std::ssize(node.shape) || node.shape[index] != from[axis] || from[axis] == 1) continue;
      // A batch of one leaves no trace in the axis that it is flattened into.
      if (node.op == Op::Reshape && (is_beside_one(from, axis) || is_beside_one(node.shape, index))) continue;
      visit(node.operands[position], bit(axis), place);
    }
  }
}

/// The axes of a reshape's result that start after the last axis of its operand that is not `inner`.
Axes reshaped_inner(const graph::Shape& from, Axes inner, const graph::Shape& to) {
  int axis = static_cast<int>(from.size()) - 1;
  while (axis >= 0 && (inner & bit(axis)) != 0) --axis;
  const Axes place = axis < 0 ? 0 : reshaped(from, axis, to);
  return place == 0 ? 0 : ~(2 * place - 1);
}

Axes longer_than_one(const graph::Shape& shape) {
  Axes found = 0;
  for (int axis = 0; axis < std::ssize(shape); ++axis) found |= shape[axis] == 1 ? 0 : bit(axis);
  return found;
}

/// The axes of each node that are tied to an input's second or later axis, and so cannot be the batch.
std::vector<Axes> find_inner_axes(const graph::Program& program) {
  std::vector<Axes> inner(program.nodes.size());
  for (ValueId id = 0; id < std::ssize(inner); ++id) {
    const Node& node = program[id];
    if (node.op == Op::Input) inner[id] = ~bit(0);
    if (node.op == Op::Reshape)
      inner[id] = reshaped_inner(program[node.operands[0]].shape, inner[node.operands[0]], node.shape);
    inner[id] &= longer_than_one(node.shape);
    for_each_tie(program, node, [&](ValueId operand, Axes axis, Axes place) {
      if ((inner[operand] & axis) != 0) inner[id] |= place;
    });
  }
  for (ValueId id = static_cast<ValueId>(inner.size()) - 1; id >= 0; --id) {
    const Node& node = program[id];
    for_each_tie(program, node, [&](ValueId operand, Axes axis, Axes place) {
      if ((inner[id] & place) != 0) inner[operand] |= axis;
    });
    if (node.op != Op::Matmul) continue;
    const ValueId left = node.operands[0], right = node.operands[1];
    const Axes of_left = contracted(program[left], 0), of_right = contracted(program[right], 1);
    if ((inner[left] & of_left) == 0 && (inner[right] & of_right) == 0) continue;
    inner[left] |= of_left;
    inner[right] |= of_right;
  }
  return inner;
}

/// The axes of each node that may be the batch. Nothing says which inputs are weights, so the leading axis of
/// any counts. Where it meets another in a broadcast or a product, it counts unless it is also an inner axis.
std::vector<Axes> find_batch_axes(const graph::Program& program) {
  const std::vector<Axes> inner = find_inner_axes(program);
  std::vector<Axes> known(program.nodes.size()), possible(program.nodes.size());
  for (ValueId id = 0; id < std::ssize(known); ++id) {
    const Node& node = program[id];
    if (node.op == Op::Input || node.op == Op::Matmul || node.op == Op::Attention) known[id] = bit(0);
    if (node.op == Op::Input) possible[id] = bit(0);
    for (std::size_t position = 0; position < node.operands.size(); ++position) {
      const ValueId operand = node.operands[position];
      for (int axis = 0; axis < std::ssize(program[operand].shape); ++axis) {
        if ((known[operand] & bit(axis)) != 0) known[id] |= carried(program, node, operand, axis);
        if ((possible[operand] & bit(axis)) == 0) continue;
        const Axes place = followed(program, node, position, axis);
        // An axis whose track is lost may be the first.
        possible[id] |= place != 0 || graph::is_reduction(node.op) || node.op == Op::Matmul ? place : bit(0);
      }
    }
    possible[id] &= ~inner[id];
  }
  std::ranges::transform(known, possible, known.begin(), std::bit_or());
  return known;
}

}  // namespace

std::vector<bool> find_batch_reductions(const graph::Program& program,
                                        std::span<const std::int64_t> symbols) {
  const std::vector<Axes> batch_axes = find_batch_axes(program);
  std::vector<bool> over_batch(program.nodes.size());
  for (ValueId id = 0; id < std::ssize(over_batch); ++id) {
    const Node& node = program[id];
    if (!graph::is_reduction(node.op) || node.axes.front() != 0) continue;
    Axes kept_batch = batch_axes[node.operands[0]];
    for (const int axis : node.axes) kept_batch &= ~bit(axis);
    const bool is_one_row = node.axes.size() == program[node.operands[0]].shape.size();
    over_batch[id] = kept_batch == 0 && !is_one_row &&
                     graph::evaluate(reduced_length(program, node), symbols) > kLongestAlwaysFixed;
  }
  return over_batch;
}

}  // namespace surefuse::plan
