#include "plan/ties.h"

#include <bit>
#include <numeric>

namespace surefuse::plan {
namespace {

using graph::Node;
using graph::Op;
using graph::ValueId;

bool is_beside_one(const graph::Shape& shape, int axis) {
  return (axis > 0 && shape[axis - 1] == 1) || (axis + 1 < std::ssize(shape) && shape[axis + 1] == 1);
}

bool has_rows(const Node& node) { return !node.shape.empty() && node.shape.front() != 1; }

}  // namespace

void for_each_tie(const graph::Program& program, const Node& node,
                  const std::function<void(ValueId, Axes, Axes)>& visit) {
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

TiedAxes::TiedAxes(const graph::Program& program) {
  for (ValueId id = 0; id < std::ssize(program.nodes); ++id) {
    starts_.push_back(static_cast<int>(parents_.size()));
    parents_.resize(parents_.size() + program[id].shape.size());
    std::iota(parents_.begin() + starts_.back(), parents_.end(), starts_.back());
    const auto unite = [&](ValueId operand, Axes axis, Axes place) {
      const int earlier = set_of(operand, std::countr_zero(axis));
      parents_[set_of(id, std::countr_zero(place))] = earlier;
    };
    const Node& node = program[id];
    for_each_tie(program, node, unite);
    if (node.op == Op::Reshape && has_rows(node) && has_rows(program[node.operands[0]]))
      unite(node.operands[0], bit(0), bit(0));
  }
}

int TiedAxes::set_of(ValueId value, int axis) {
  int member = starts_[value] + axis;
  while (parents_[member] != member) {
    parents_[member] = parents_[parents_[member]];
    member = parents_[member];
  }
  return member;
}

}  // namespace surefuse::plan
