#include "lower/peephole.h"

#include <optional>

#include "lower/passes.h"

namespace surefuse::lower {
namespace {

using graph::Literal;
using graph::Op;
using ir::Instruction;
using ir::Opcode;
using ir::Value;

bool is_cast(const Instruction& instruction) {
  return instruction.opcode == Opcode::Apply && instruction.op == Op::Cast;
}

bool has_packed_form(Op op) {
  return op == Op::Add || op == Op::Sub || op == Op::Mul || op == Op::Maximum || op == Op::Minimum;
}

class Packer {
 public:
  explicit Packer(ir::Kernel& kernel) : kernel_(kernel) {}

  ir::Block rewrite(const ir::Block& block) {
    ir::Block result;
    for (const Value value : block) {
      // Each may add instructions, and so move them all.
      ir::Block body = rewrite(ir::Block(kernel_[value].body));
      ir::Block otherwise = rewrite(ir::Block(kernel_[value].otherwise));
      kernel_.instructions[value].body = std::move(body);
      kernel_.instructions[value].otherwise = std::move(otherwise);
      pack(value, result);
      result.push_back(value);
    }
    return result;
  }

 private:
  void pack(Value value, ir::Block& block) {
    const ir::Type type = kernel_[value].type;
    if (!is_cast(kernel_[value]) || (type.dtype != DType::BF16 && type.dtype != DType::F16) ||
        type.lanes == 1)
      return;
    const Instruction wide = kernel_[kernel_[value].operands[0]];
    if (is_cast(wide) && wide.type.dtype == DType::F32 &&
        graph::is_integer(kernel_[wide.operands[0]].type.dtype) &&
        size_of(kernel_[wide.operands[0]].type.dtype) == 1) {
      kernel_.instructions[value].operands = wide.operands;
      return;
    }
    const Op op = wide.op == Op::Neg ? Op::Mul : wide.op;
    if (wide.opcode != Opcode::Apply || !has_packed_form(op)) return;

    std::vector<Value> operands;
    for (const Value operand : wide.operands) {
      const std::optional<Value> narrow = narrowed(operand, type.dtype, block);
      if (!narrow) return;
      operands.push_back(*narrow);
    }
    if (wide.op == Op::Neg) {
      const Value minus_one = add({.type = {type.dtype}, .literal = Literal::of_real(type.dtype, -1)}, block);
      operands.push_back(add({Opcode::Splat, type, {minus_one}}, block));
    }
    kernel_.instructions[value].op = op;
    kernel_.instructions[value].operands = std::move(operands);
  }

  /// The same number in the narrow dtype, if its form shows that it has one.
  std::optional<Value> narrowed(Value value, DType dtype, ir::Block& block) {
    const Instruction wide = kernel_[value];
    if (is_cast(wide) && kernel_[wide.operands[0]].type.dtype == dtype) return wide.operands[0];
    if (wide.opcode == Opcode::Constant) {
      const Literal narrow = Literal::of_real(dtype, wide.literal.real());
      if (narrow.real() == wide.literal.real()) return add({.type = {dtype}, .literal = narrow}, block);
    }
    if (wide.opcode != Opcode::Splat) return std::nullopt;
    const std::optional<Value> scalar = narrowed(wide.operands[0], dtype, block);
    if (!scalar) return std::nullopt;
    return add({Opcode::Splat, {dtype, wide.type.lanes}, {*scalar}}, block);
  }

  Value add(Instruction instruction, ir::Block& block) {
    return block.emplace_back(add_instruction(kernel_, std::move(instruction)));
  }

  ir::Kernel& kernel_;
};

}  // namespace

ir::Kernel pack_narrow_arithmetic(ir::Kernel kernel) {
  kernel.body = Packer(kernel).rewrite(kernel.body);
  return kernel;
}

}  // namespace surefuse::lower
