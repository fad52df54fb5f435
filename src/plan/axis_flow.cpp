#include "plan/axis_flow.h"

#include <algorithm>

#include "graph/binding.h"

namespace surefuse::plan {

using graph::Node;
using graph::Op;
using graph::ValueId;

namespace {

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

Axes multiplied(const graph::Program& program, const Node& product, std::size_t side, int axis) {
  const std::int64_t rank = std::ssize(program[product.operands[side]].shape);
  if (bit(axis) == contracted(program[product.operands[side]], side)) return 0;
  // A vector on the left gives the result no axis of rows, and so one axis less than the other operand.
  const std::int64_t added = std::ssize(product.shape) - rank;
  return bit(axis + (axis == rank - 1 ? added : std::max<std::int64_t>(added, 0)));
}

}  // namespace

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

Axes overlapping(const graph::Shape& from, int axis, const graph::Shape& to) {
  Axes first = 0, end = 0;
  // An extent of 1 may have been flattened into either neighbour.
  for (int i = from[axis] == 1 ? axis - 1 : axis; i >= 0 && first == 0; --i) first = reshaped(from, i, to);
  for (int i = axis + 1; i < std::ssize(from) && end == 0; ++i) end = reshaped(from, i, to);
  first = std::max(first, bit(0));
  if (end == 0) end = bit(std::ssize(to));
  return first | (end > first ? end - first : 0) | reshaped(from, axis, to);
}

Axes contracted(const Node& factor, std::size_t side) {
  return bit(std::max<std::int64_t>(std::ssize(factor.shape) - (side == 0 ? 1 : 2), 0));
}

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

Axes followed(const graph::Program& program, const Node& node, std::size_t position, int axis) {
  const ValueId operand = node.operands[position];
  if (node.op == Op::Matmul) return multiplied(program, node, position, axis);
  if (graph::is_elementwise(node.op) || node.op == Op::Expand)
    return bit(axis + std::ssize(node.shape) - std::ssize(program[operand].shape));
  return carried(program, node, operand, axis);
}

}  // namespace surefuse::plan
