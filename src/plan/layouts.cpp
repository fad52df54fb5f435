#include <algorithm>

#include "plan/passes.h"
#include "plan/plan.h"

namespace surefuse::plan {

using graph::Node;
using graph::Op;
using graph::ValueId;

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

bool runs_down_columns(const graph::Program& program, const Node& reduction,
                       std::span<const int> fastest_axes) {
  const ValueId operand = reduction.operands[0];
  const int fastest = fastest_axes[operand] >= 0 ? fastest_axes[operand]
                                                 : static_cast<int>(program[operand].shape.size()) - 1;
  return !is_row_reduction(program, reduction) &&
         !std::binary_search(reduction.axes.begin(), reduction.axes.end(), fastest);
}

}  // namespace surefuse::plan
