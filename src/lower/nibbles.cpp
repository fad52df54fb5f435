#include <optional>

#include "lower/peephole.h"

namespace surefuse::lower {
namespace {

using graph::Op;
using ir::Instruction;
using ir::Opcode;
using ir::Value;

constexpr int kNibbleBits = 4;
constexpr int kNibbleMask = 15;
constexpr int kMiddleCode = 8;

/// Bits 0 to 3 of a vector of integers, or bits 4 to 7.
struct Nibble {
  Value word = ir::kNone;
  bool is_high = false;
};

class NibbleFinder {
 public:
  explicit NibbleFinder(const ir::Kernel& kernel) : kernel_(kernel) {}

  /// The nibble that this value equals. Every dtype holds one exactly.
  std::optional<Nibble> find(Value value) const {
    const std::vector<Value>& operands = kernel_[value].operands;
    if (is(value, Op::Cast) && kernel_[value].type.dtype != DType::Bool && !is_fp8(value))
      return find(operands[0]);
    if (const auto condition = is(value, Op::Where) ? constant(operands[0]) : std::nullopt)
      return find(operands[*condition != 0 ? 1 : 2]);
    if (kernel_[value].type.dtype != DType::U8) return std::nullopt;
    const bool is_high = is(value, Op::ShiftRight) && constant(operands[1]) == kNibbleBits;
    if (!is_high && !(is(value, Op::And) && constant(operands[1]) == kNibbleMask)) return std::nullopt;
    const Value byte = operands[0];
    const bool is_cut = is(byte, Op::Cast) && kernel_[kernel_[byte].operands[0]].type.dtype == DType::I32;
    return Nibble{is_cut ? kernel_[byte].operands[0] : byte, is_high};
  }

  bool is_centering(Value value) const {
    return is(value, Op::Sub) && constant(kernel_[value].operands[1]) == kMiddleCode;
  }

  bool is(Value value, Op op) const {
    return kernel_[value].opcode == Opcode::Apply && kernel_[value].op == op;
  }

 private:
  bool is_fp8(Value value) const {
    return graph::is_float(kernel_[value].type.dtype) && size_of(kernel_[value].type.dtype) == 1;
  }

  std::optional<double> constant(Value value) const {
    const Instruction& instruction = kernel_[value];
    if (instruction.opcode == Opcode::Constant) return instruction.literal.real();
    if (instruction.opcode == Opcode::Splat) return constant(instruction.operands[0]);
    if (is(value, Op::Cast) && kernel_[instruction.operands[0]].type.dtype == DType::BF16 &&
        instruction.type.dtype == DType::F32)
      return constant(instruction.operands[0]);
    if (!is(value, Op::Less) || instruction.operands[0] != instruction.operands[1]) return std::nullopt;
    return 0;
  }

  const ir::Kernel& kernel_;
};

}  // namespace

ir::Kernel look_up_nibbles(ir::Kernel kernel) {
  // From the last to the first, so that each still sees the form of its operands.
  for (Value value = std::ssize(kernel.instructions) - 1; value >= 0; --value) {
    Instruction& instruction = kernel.instructions[value];
    const NibbleFinder finder(kernel);
    const bool is_centered = finder.is_centering(value);
    if (instruction.type.dtype != DType::F32 || instruction.type.lanes == 1 ||
        !(is_centered || finder.is(value, Op::Cast)))
      continue;
    const std::optional<Nibble> nibble = finder.find(instruction.operands[0]);
    if (!nibble) continue;
    instruction.opcode = Opcode::Call;
    instruction.helper = is_centered ? (nibble->is_high ? "centered_high_nibble" : "centered_low_nibble")
                                     : (nibble->is_high ? "high_nibble" : "low_nibble");
    instruction.operands = {nibble->word};
  }
  return kernel;
}

}  // namespace surefuse::lower
