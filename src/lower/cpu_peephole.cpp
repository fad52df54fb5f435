#include "lower/peephole.h"

#include <algorithm>
#include <cmath>
#include <optional>

namespace surefuse::lower {
namespace {

using graph::Op;
using ir::Instruction;
using ir::Opcode;
using ir::Value;

/// What the form of an f32 shows, from the least to the most.
enum class Known : std::uint8_t {
  Nothing,
  PlainNan,  // as a NaN, its low half is zero
  Bf16,      // its low half is zero
};

/// The least and the greatest value of a float that holds a small whole number, such as a quantized weight.
struct WholeRange {
  double least = 0;
  double most = 0;
};
constexpr double kLargestWholeBf16 = 256;  // up to which bf16 has every whole number

class Simplifier {
 public:
  explicit Simplifier(ir::Kernel& kernel)
      : before_(kernel), kernel_(kernel), known_(kernel.instructions.size()), ranges_(known_.size()) {}

  /// An instruction's operands have lower numbers than it has.
  void run() {
    for (Value value = 0; value < std::ssize(known_); ++value) {
      const Instruction& instruction = before_[value];
      ranges_[value] = find_range(instruction);
      if (ranges_[value] && std::max(-ranges_[value]->least, ranges_[value]->most) > kLargestWholeBf16)
        ranges_[value].reset();
      known_[value] =
          ranges_[value] && instruction.type.dtype == DType::F32 ? Known::Bf16 : find_known(instruction);
      if (instruction.opcode != Opcode::Apply || instruction.type.lanes == 1) continue;
      if (instruction.op == Op::Maximum || instruction.op == Op::Minimum) clamp(value);
      if (is_cast(instruction, DType::BF16, DType::F32)) widen(value);
      if (is_cast(instruction, DType::F32, DType::BF16) && known_[instruction.operands[0]] == Known::Bf16)
        call(value, "encode_exact_bf16", instruction.operands);
    }
  }

 private:
  bool is_cast(const Instruction& instruction, DType from, DType to) const {
    return instruction.opcode == Opcode::Apply && instruction.op == Op::Cast &&
           instruction.type.dtype == to && before_[instruction.operands[0]].type.dtype == from;
  }

  std::optional<WholeRange> find_range(const Instruction& instruction) const {
    const DType dtype = instruction.type.dtype;
    if (dtype != DType::F32 && dtype != DType::BF16) return std::nullopt;
    if (instruction.opcode == Opcode::Constant) {
      const double number = instruction.literal.real();
      return number == std::floor(number) ? std::optional(WholeRange{number, number}) : std::nullopt;
    }
    if (is_cast(instruction, DType::U8, dtype)) return WholeRange{0, UINT8_MAX};
    if (is_cast(instruction, DType::I8, dtype)) return WholeRange{INT8_MIN, INT8_MAX};
    const auto is = [&](Op op) { return instruction.opcode == Opcode::Apply && instruction.op == op; };
    if (instruction.opcode == Opcode::Splat || is(Op::Cast)) return ranges_[instruction.operands[0]];
    if (!is(Op::Add) && !is(Op::Sub)) return std::nullopt;
    const std::optional<WholeRange>& a = ranges_[instruction.operands[0]];
    const std::optional<WholeRange>& b = ranges_[instruction.operands[1]];
    if (!a || !b) return std::nullopt;
    return is(Op::Add) ? WholeRange{a->least + b->least, a->most + b->most}
                       : WholeRange{a->least - b->most, a->most - b->least};
  }

  Known find_known(const Instruction& instruction) const {
    if (instruction.type.dtype != DType::F32) return Known::Nothing;
    if (instruction.opcode == Opcode::Splat) return known_[instruction.operands[0]];
    if (instruction.opcode == Opcode::Constant) {
      if ((instruction.literal.bits & 0xffff) == 0) return Known::Bf16;
      return std::isnan(instruction.literal.real()) ? Known::Nothing : Known::PlainNan;
    }
    if (instruction.opcode != Opcode::Apply) return Known::Nothing;
    if (is_cast(instruction, DType::BF16, DType::F32)) return Known::Bf16;
    if (instruction.op == Op::Where)
      return std::min(known_[instruction.operands[1]], known_[instruction.operands[2]]);
    Known least = Known::Bf16;
    for (const Value operand : instruction.operands) least = std::min(least, known_[operand]);
    switch (instruction.op) {
      case Op::Neg:
      case Op::Abs:
      case Op::Maximum:
      case Op::Minimum: return least;
      // These give an operand's NaN, or the processor's own.
      case Op::Add:
      case Op::Sub:
      case Op::Mul:
      case Op::Fma: return std::min(least, Known::PlainNan);
      default: return Known::Nothing;
    }
  }

  void call(Value value, const char* helper, std::vector<Value> operands) {
    Instruction& instruction = kernel_.instructions[value];
    instruction.opcode = Opcode::Call;
    instruction.helper = helper;
    instruction.operands = std::move(operands);
  }

  void widen(Value value) {
    const Instruction& narrow = before_[before_[value].operands[0]];
    if (!is_cast(narrow, DType::F32, DType::BF16)) return;
    const Value wide = narrow.operands[0];
    if (known_[wide] == Known::Bf16)
      kernel_.instructions[value].operands = {wide};
    else
      call(value, known_[wide] == Known::Nothing ? "round_bf16" : "round_plain_bf16", {wide});
  }

  void clamp(Value value) {
    const Instruction& extreme = before_[value];
    if (!graph::is_float(extreme.type.dtype)) return;
    for (const int side : {0, 1}) {
      const Instruction& splat = before_[extreme.operands[side]];
      if (splat.opcode != Opcode::Splat || before_[splat.operands[0]].opcode != Opcode::Constant) continue;
      const double limit = before_[splat.operands[0]].literal.real();
      if (std::isnan(limit) || (limit == 0 && std::signbit(limit))) continue;
      return call(value, extreme.op == Op::Maximum ? "raised_to" : "lowered_to",
                  {extreme.operands[1 - side], extreme.operands[side]});
    }
  }

  const ir::Kernel before_;
  ir::Kernel& kernel_;
  std::vector<Known> known_;
  std::vector<std::optional<WholeRange>> ranges_;
};

}  // namespace

ir::Kernel simplify_for_cpu(ir::Kernel kernel) {
  Simplifier(kernel).run();
  return kernel;
}

}  // namespace surefuse::lower
