#include <algorithm>

#include "plan/passes.h"

namespace surefuse::plan {

using graph::Node;
using graph::Op;
using graph::ValueId;

namespace {

/// For each node, the axis that is fastest in the memory that it is computed from, where that is plain; else
/// -1.
std::vector<int> follow_fastest_axes(const graph::Program& program, std::span<const int> of_inputs) {
  std::vector<int> fastest(program.nodes.size(), -1);
  for (std::size_t i = 0; i < of_inputs.size(); ++i) fastest[program.inputs[i].value] = of_inputs[i];
  for (ValueId id = 0; id < std::ssize(fastest); ++id) {
    const Node& node = program[id];
    for (const ValueId operand : node.operands) {
      if (fastest[id] >= 0 || fastest[operand] < 0) continue;
      if (graph::is_elementwise(node.op) && program[operand].shape == node.shape)
        fastest[id] = fastest[operand];
      if (node.op == Op::Permute)
        fastest[id] = std::find(node.axes.begin(), node.axes.end(), fastest[operand]) - node.axes.begin();
      if (node.op == Op::Reshape && fastest[operand] + 1 == std::ssize(program[operand].shape))
        fastest[id] = std::ssize(node.shape) - 1;
    }
  }
  return fastest;
}

}  // namespace

std::vector<Direction> find_directions(const graph::Program& program, std::span<const std::int64_t> symbols,
                                       std::span<const int> fastest_axes) {
  const std::vector<bool> over_batch = find_batch_reductions(program, symbols);
  const std::vector<int> fastest = follow_fastest_axes(program, fastest_axes);
  std::vector<Direction> directions(program.nodes.size(), Direction::AlongRows);
  for (ValueId id = 0; id < std::ssize(directions); ++id) {
    if (!over_batch[id]) continue;
    const ValueId operand = program[id].operands[0];
    const int axis =
        fastest[operand] >= 0 ? fastest[operand] : static_cast<int>(program[operand].shape.size()) - 1;
    // The matrix was transposed, perhaps before a graph break, so its columns may be the batch.
    if (program[id].axes == std::vector{axis}) continue;
    directions[id] =
        std::ranges::binary_search(program[id].axes, axis) ? Direction::OverBatch : Direction::DownColumns;
  }
  return directions;
}

}  // namespace surefuse::plan
