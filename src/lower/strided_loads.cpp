#include "lower/peephole.h"

#include <optional>
#include <utility>

namespace surefuse::lower {
namespace {

using ir::Opcode;
using ir::Value;

/// If `value` is `op` of a splat and something else, in either order: the splat's scalar, and the other.
std::optional<std::pair<Value, Value>> scalar_and_vector(const ir::Kernel& kernel, Value value,
                                                         graph::Op op) {
  const ir::Instruction& instruction = kernel[value];
  if (instruction.opcode != Opcode::Apply || instruction.op != op) return std::nullopt;
  for (const int side : {0, 1}) {
    const ir::Instruction& operand = kernel[instruction.operands[side]];
    if (operand.opcode == Opcode::Splat)
      return std::pair{operand.operands[0], instruction.operands[1 - side]};
  }
  return std::nullopt;
}

}  // namespace

ir::Kernel find_strided_loads(ir::Kernel kernel) {
  for (ir::Instruction& load : kernel.instructions) {
    if (load.opcode != Opcode::Load) continue;
    if (load.operands.size() > 1 && load.operands[1] != ir::kNone) continue;
    const auto sum = scalar_and_vector(kernel, load.operands[0], graph::Op::Add);
    const auto product = sum ? scalar_and_vector(kernel, sum->second, graph::Op::Mul) : std::nullopt;
    if (product && kernel[product->second].opcode == Opcode::LaneIndex) {
      load.operands = {sum->first, ir::kNone, product->first};
    }
  }
  return kernel;
}

}  // namespace surefuse::lower
