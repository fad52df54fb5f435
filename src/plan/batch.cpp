// Tells the reductions over the batch, whose order is free, from those whose bits a row must keep.
#include <algorithm>
#include <bit>
#include <set>

#include "graph/binding.h"
#include "plan/axis_flow.h"
#include "plan/passes.h"
#include "plan/plan.h"

namespace surefuse::plan {
namespace {

using graph::Node;
using graph::Op;
using graph::ValueId;

// Past so many values a sum is given a fixed order, which keeps the time to plan in step with the program.
constexpr std::size_t kLongestWalk = 256;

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

/// The axes of each node that start with the first axis of one of these operations, through views and work
/// that broadcasts nothing.
std::vector<Axes> follow_first_axes(const graph::Program& program, std::initializer_list<Op> sources) {
  std::vector<Axes> first(program.nodes.size());
  for (ValueId id = 0; id < std::ssize(first); ++id) {
    const Node& node = program[id];
    if (std::ranges::count(sources, node.op) > 0) first[id] = bit(0);
    if (node.op == Op::Matmul) continue;
    for (const ValueId operand : node.operands) {
      for (int axis = 0; axis < std::ssize(program[operand].shape); ++axis) {
        if ((first[operand] & bit(axis)) != 0) first[id] |= carried(program, node, operand, axis);
      }
    }
  }
  return first;
}

/// The axes of a reshape's result that are made of inner axes alone. Where an input's `first` axis is split,
/// the batch is its first piece.
Axes reshaped_inner(const graph::Shape& from, Axes inner, Axes first, const graph::Shape& to) {
  Axes others = 0;
  for (int axis = 0; axis < std::ssize(from); ++axis) {
    if ((inner & bit(axis)) != 0) continue;
    const Axes start = (first & bit(axis)) != 0 ? reshaped(from, axis, to) : 0;
    others |= start != 0 ? start : overlapping(from, axis, to);
  }
  return ~others;
}

Axes longer_than_one(const graph::Shape& shape) {
  Axes found = 0;
  for (int axis = 0; axis < std::ssize(shape); ++axis) found |= shape[axis] == 1 ? 0 : bit(axis);
  return found;
}

/// The axes of each node that are tied to an input's second or later axis, and so cannot be the batch.
std::vector<Axes> find_inner_axes(const graph::Program& program) {
  const std::vector<Axes> first = follow_first_axes(program, {Op::Input});
  std::vector<Axes> inner(program.nodes.size());
  for (ValueId id = 0; id < std::ssize(inner); ++id) {
    const Node& node = program[id];
    if (node.op == Op::Input) inner[id] = ~bit(0);
    if (node.op == Op::Reshape) {
      const ValueId operand = node.operands[0];
      inner[id] = reshaped_inner(program[operand].shape, inner[operand], first[operand], node.shape);
    }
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

/// Where the batch is in a node. Nothing says which inputs are weights, so the first axis of any counts.
struct BatchAxes {
  Axes known = 0;     // even if another input has it as a later axis
  Axes possible = 0;  // also through broadcasts and products, unless the axis is an inner one
  Axes buried = 0;    // those of them in which it is flattened behind another axis
  bool may_be_one_row = false;

  /// A batch of one row is too easily mistaken for its neighbours, so every axis of one element counts then.
  Axes any(const graph::Shape& shape) const {
    return known | possible | (may_be_one_row ? (bit(std::ssize(shape)) - 1) & ~longer_than_one(shape) : 0);
  }
};

void follow_operand(const graph::Program& program, const Node& node, std::size_t position,
                    const BatchAxes& operand, BatchAxes& result) {
  const graph::Shape& from = program[node.operands[position]].shape;
  result.may_be_one_row = result.may_be_one_row || operand.may_be_one_row;
  for (int axis = 0; axis < std::ssize(from); ++axis) {
    if ((operand.possible & bit(axis)) == 0) continue;
    Axes place = followed(program, node, position, axis);
    bool is_buried = (operand.buried & bit(axis)) != 0;
    if (node.op == Op::Reshape && (is_buried || place == 0 || (axis > 0 && from[axis] == 1))) {
      place = overlapping(from, axis, node.shape);
      is_buried = true;
    }
    // An axis whose track is lost may be the first.
    if (place == 0 && !graph::is_reduction(node.op) && node.op != Op::Matmul) place = bit(0);
    result.possible |= place;
    if (is_buried) result.buried |= place;
  }
}

std::vector<BatchAxes> find_batch_axes(const graph::Program& program) {
  const std::vector<Axes> inner = find_inner_axes(program);
  const std::vector<Axes> known = follow_first_axes(program, {Op::Input, Op::Matmul, Op::Attention});
  std::vector<BatchAxes> batch(program.nodes.size());
  for (ValueId id = 0; id < std::ssize(batch); ++id) {
    const Node& node = program[id];
    if (node.op == Op::Input && !node.shape.empty())
      batch[id] = {.possible = bit(0), .may_be_one_row = node.shape.front() == 1};
    for (std::size_t position = 0; position < node.operands.size(); ++position)
      follow_operand(program, node, position, batch[node.operands[position]], batch[id]);
    batch[id].possible &= ~inner[id];
    batch[id].known = known[id];
  }
  // What was broadcast to meet the batch is as long as the batch.
  for (ValueId id = static_cast<ValueId>(batch.size()) - 1; id >= 0; --id) {
    for_each_tie(program, program[id], [&](ValueId operand, Axes axis, Axes place) {
      if ((batch[id].possible & place) != 0) batch[operand].possible |= axis & ~inner[operand];
    });
  }
  return batch;
}

/// Whether a reduction's result serves other rows than those that it is of, as a weight's norm does. The
/// statistics of a batch go back to a value as large as their operand.
bool serves_other_rows(const graph::Program& program, ValueId reduction, std::span<const BatchAxes> batch,
                       const std::vector<std::vector<ValueId>>& users,
                       std::span<const std::int64_t> symbols) {
  const auto elements = [&](ValueId id) {
    return graph::evaluate(graph::product(program[id].shape), symbols);
  };
  const std::int64_t whole = elements(program[reduction].operands[0]);
  bool serves = false;
  std::set<ValueId> reached{reduction};
  for (const ValueId value : reached) {  // users have greater numbers, so the walk comes to them
    if (reached.size() > kLongestWalk) return true;
    for (const ValueId user : users[value]) {
      const Op op = program[user].op;
      const bool broadcasts =
          (graph::is_elementwise(op) || op == Op::Expand) && elements(user) > elements(value);
      if (broadcasts && elements(user) == whole) return false;
      const bool meets_one_row = batch[user].may_be_one_row && !batch[value].may_be_one_row;
      serves = serves || broadcasts || meets_one_row || op == Op::Matmul;
      if (op != Op::Matmul) reached.insert(user);
    }
  }
  return serves;
}

std::vector<std::vector<ValueId>> find_users(const graph::Program& program) {
  std::vector<std::vector<ValueId>> users(program.nodes.size());
  for (ValueId id = 0; id < std::ssize(users); ++id) {
    for (const ValueId operand : program[id].operands) users[operand].push_back(id);
  }
  return users;
}

bool may_be_over_batch(const graph::Program& program, const Node& node,
                       std::span<const std::int64_t> symbols) {
  if (!graph::is_reduction(node.op) || node.axes.front() != 0) return false;
  const graph::Shape& from = program[node.operands[0]].shape;
  // An input may be sequence-first. So where the first axis alone is reduced, the order is free only for a
  // matrix, as in a bias gradient.
  if (node.axes.size() == 1 && (from.size() > 2 || from.back() == 1)) return false;
  const bool is_one_row = node.axes.size() == from.size();
  return !is_one_row && graph::evaluate(reduced_length(program, node), symbols) > kLongestAlwaysFixed;
}

}  // namespace

std::vector<bool> find_batch_reductions(const graph::Program& program,
                                        std::span<const std::int64_t> symbols) {
  // Most programs never need these two.
  std::vector<BatchAxes> batch;
  std::vector<std::vector<ValueId>> users;
  std::vector<bool> over_batch(program.nodes.size());
  for (ValueId id = 0; id < std::ssize(over_batch); ++id) {
    const Node& node = program[id];
    if (!may_be_over_batch(program, node, symbols)) continue;
    if (batch.empty()) {
      batch = find_batch_axes(program);
      users = find_users(program);
    }
    Axes kept_batch = batch[node.operands[0]].any(program[node.operands[0]].shape);
    for (const int axis : node.axes) kept_batch &= ~bit(axis);
    over_batch[id] = kept_batch == 0 && !serves_other_rows(program, id, batch, users, symbols);
  }
  return over_batch;
}

}  // namespace surefuse::plan
