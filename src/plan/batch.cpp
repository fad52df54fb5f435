// Tells the reductions over the batch, whose order is free, from those whose bits a row must keep.
#include <algorithm>
#include <optional>

#include "graph/binding.h"
#include "plan/axis_flow.h"
#include "plan/passes.h"
#include "plan/plan.h"
#include "plan/ties.h"

namespace surefuse::plan {
namespace {

using graph::Node;
using graph::Op;
using graph::ValueId;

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
  const auto inherit = [&](ValueId id) {
    for_each_tie(program, program[id], [&](ValueId operand, Axes axis, Axes place) {
      if ((inner[operand] & axis) != 0) inner[id] |= place;
    });
  };
  for (ValueId id = 0; id < std::ssize(inner); ++id) {
    const Node& node = program[id];
    if (node.op == Op::Input) inner[id] = ~bit(0);
    if (node.op == Op::Reshape) {
      const ValueId operand = node.operands[0];
      inner[id] = reshaped_inner(program[operand].shape, inner[operand], first[operand], node.shape);
    }
    if (node.op == Op::Cat || node.op == Op::Slice) {
      inner[id] = ~Axes{0};
      for (const ValueId part : node.operands) inner[id] &= inner[part];
    }
    inner[id] &= longer_than_one(node.shape);
    inherit(id);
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
  // What one user has shown holds for the others.
  for (ValueId id = 0; id < std::ssize(inner); ++id) inherit(id);
  return inner;
}

/// The nodes that are broadcast, through views alone, until no extent of 1 is left. That never happens to a
/// batch of one row, but does to a norm's saved statistics.
std::vector<bool> find_shared_by_rows(const graph::Program& program) {
  std::vector<bool> shared(program.nodes.size());
  for (ValueId id = static_cast<ValueId>(shared.size()) - 1; id >= 0; --id) {
    const Node& node = program[id];
    const bool fills_all = graph::is_elementwise(node.op) && std::ranges::count(node.shape, 1) == 0;
    for (const ValueId operand : node.operands) {
      if ((shared[id] && only_moves(node.op)) || (fills_all && program[operand].shape != node.shape))
        shared[operand] = true;
    }
  }
  return shared;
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
  const std::vector<bool> shared = find_shared_by_rows(program);
  std::vector<BatchAxes> batch(program.nodes.size());
  for (ValueId id = 0; id < std::ssize(batch); ++id) {
    const Node& node = program[id];
    if (node.op == Op::Input && !node.shape.empty())
      batch[id] = {.possible = bit(0), .may_be_one_row = node.shape.front() == 1 && !shared[id]};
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

/// The set of tied axes that is the batch in a value and in all that is computed from it.
struct RowsServed {
  std::optional<int> set;
  bool are_several = false;

  void add(const RowsServed& other) {
    are_several = are_several || other.are_several || (set && other.set && set != other.set);
    if (!set) set = other.set;
  }

  bool are_within(int own) const { return !are_several && set.value_or(own) == own; }
};

std::vector<RowsServed> find_rows_served(const graph::Program& program, std::span<const BatchAxes> batch,
                                         TiedAxes& ties) {
  const auto rows_of = [&](ValueId id) { return batch[id].possible & longer_than_one(program[id].shape); };
  std::vector<RowsServed> served(program.nodes.size());
  for (ValueId id = static_cast<ValueId>(served.size()) - 1; id >= 0; --id) {
    const Node& node = program[id];
    for (int axis = 0; axis < std::ssize(node.shape); ++axis) {
      if ((rows_of(id) & bit(axis)) != 0) served[id].add({ties.set_of(id, axis)});
    }
    // One row ties nothing, so it may be any other batch.
    const auto single_rows =
        std::ranges::count_if(node.operands, [&](ValueId each) { return batch[each].may_be_one_row; });
    for (const ValueId operand : node.operands) {
      // A batch norm before a linear layer must stay free to be fast. Were the left factor a weight instead,
      // its own kernels would compute it, which do not depend on the right one.
      if (node.op == Op::Matmul && operand == node.operands[0] && rows_of(operand) != 0) continue;
      served[operand].add(served[id]);
      if (single_rows > (batch[operand].may_be_one_row ? 1 : 0)) served[operand].are_several = true;
    }
  }
  return served;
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
  std::vector<bool> over_batch(program.nodes.size());
  for (ValueId id = 0; id < std::ssize(over_batch); ++id)
    over_batch[id] = may_be_over_batch(program, program[id], symbols);
  if (std::ranges::count(over_batch, true) == 0) return over_batch;

  const std::vector<BatchAxes> batch = find_batch_axes(program);
  TiedAxes ties(program);
  const std::vector<RowsServed> served = find_rows_served(program, batch, ties);
  // The reductions of one operand are decided together, so that equal ones can still be merged.
  std::vector<RowsServed> through_sums(program.nodes.size());
  for (ValueId id = 0; id < std::ssize(over_batch); ++id) {
    if (over_batch[id]) through_sums[program[id].operands[0]].add(served[id]);
  }
  for (ValueId id = 0; id < std::ssize(over_batch); ++id) {
    if (!over_batch[id]) continue;
    const ValueId operand = program[id].operands[0];
    Axes kept_batch = batch[operand].any(program[operand].shape);
    for (const int axis : program[id].axes) kept_batch &= ~bit(axis);
    // The statistics of a batch go back to its own rows. Those of a weight meet other rows.
    over_batch[id] = kept_batch == 0 && through_sums[operand].are_within(ties.set_of(operand, 0));
  }
  return over_batch;
}

}  // namespace surefuse::plan
