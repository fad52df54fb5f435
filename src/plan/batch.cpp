// Tells the reductions over the batch, whose order is free, from those whose bits a row must keep.
#include <algorithm>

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

Axes multiplied(const graph::Program& program, const Node& product, std::size_t side, int axis) {
  const std::int64_t rank = std::ssize(program[product.operands[side]].shape);
  if (axis == rank - (side == 0 ? 1 : 2)) return 0;
  // A vector on the left gives the result no axis of rows, and so one axis less than the other operand.
  const std::int64_t added = std::ssize(product.shape) - rank;
  return bit(axis + (axis == rank - 1 ? added : std::max<std::int64_t>(added, 0)));
}

/// Where an axis of an operand may be in the node's result. One whose track is lost may be the first.
Axes possibly_carried(const graph::Program& program, const Node& node, std::size_t position, int axis) {
  const ValueId operand = node.operands[position];
  if (node.op == Op::Matmul) return multiplied(program, node, position, axis);
  if (graph::is_elementwise(node.op) || node.op == Op::Expand)
    return bit(axis + std::ssize(node.shape) - std::ssize(program[operand].shape));
  const Axes found = carried(program, node, operand, axis);
  return found != 0 || graph::is_reduction(node.op) ? found : bit(0);
}

/// The axes of a node that come from the leading axis of an input.
struct LeadingAxes {
  Axes known = 0;
  Axes possible = 0;  // also through broadcasts and products, where that input may be a weight
};

std::vector<LeadingAxes> follow_leading_axes(const graph::Program& program) {
  std::vector<LeadingAxes> leading(program.nodes.size());
  for (ValueId id = 0; id < std::ssize(leading); ++id) {
    const Node& node = program[id];
    auto& [known, possible] = leading[id];
    if (node.op == Op::Input || node.op == Op::Matmul || node.op == Op::Attention) known = bit(0);
    if (node.op == Op::Input) possible = bit(0);
    for (std::size_t position = 0; position < node.operands.size(); ++position) {
      const ValueId operand = node.operands[position];
      for (int axis = 0; axis < std::ssize(program[operand].shape); ++axis) {
        if ((leading[operand].known & bit(axis)) != 0) known |= carried(program, node, operand, axis);
        if ((leading[operand].possible & bit(axis)) != 0)
          possible |= possibly_carried(program, node, position, axis);
      }
    }
  }
  return leading;
}

bool keeps_batch(const Node& reduction, const graph::Shape& from, const LeadingAxes& operand) {
  Axes reduced = 0;
  for (const int axis : reduction.axes) reduced |= bit(axis);
  if ((operand.known & ~reduced) != 0) return true;
  const Axes candidates = operand.possible & ~reduced;
  // In an outer product of two inputs, either may be the weight.
  if (operand.known == 0 || (operand.possible & reduced) == 0) return candidates != 0;
  // Beside a batch of one row, a weight is not broadcast.
  for (int axis = 0; axis < std::ssize(from); ++axis) {
    if ((candidates & bit(axis)) != 0 && from[axis] == 1) return true;
  }
  return false;
}

}  // namespace

std::vector<bool> find_batch_reductions(const graph::Program& program,
                                        std::span<const std::int64_t> symbols) {
  const std::vector<LeadingAxes> leading = follow_leading_axes(program);
  std::vector<bool> over_batch(program.nodes.size());
  for (ValueId id = 0; id < std::ssize(over_batch); ++id) {
    const Node& node = program[id];
    if (!graph::is_reduction(node.op) || node.axes.front() != 0) continue;
    const graph::Shape& from = program[node.operands[0]].shape;
    const bool is_one_row = node.axes.size() == from.size();
    over_batch[id] = !keeps_batch(node, from, leading[node.operands[0]]) && !is_one_row &&
                     graph::evaluate(reduced_length(program, node), symbols) > kLongestAlwaysFixed;
  }
  return over_batch;
}

}  // namespace surefuse::plan
