#include <algorithm>

#include "lower/passes.h"
#include "lower/statement_names.h"
#include "support/error.h"

namespace surefuse::lower {
namespace {

using ir::Instruction;
using ir::kNone;
using ir::Opcode;
using ir::Value;

class Verifier {
 public:
  explicit Verifier(const ir::Kernel& kernel)
      : kernel_(kernel), visible_(kernel.instructions.size()), declared_(kernel.buffers.size()) {}

  void check_block(const ir::Block& block, bool in_branch) {
    for (const Value value : block) {
      const Instruction& instruction = kernel_[value];
      current_ = value;
      for (const Value operand : instruction.operands)
        expect(operand == kNone || visible_[operand], "sees its operands");
      check_instruction(instruction, in_branch);
      visible_[value] = true;
      check_block(instruction.body, in_branch || instruction.opcode == Opcode::If);
      check_block(instruction.otherwise, true);
      if (instruction.opcode == Opcode::For) visible_[value] = false;
    }
    for (const Value value : block) {
      visible_[value] = false;
      if (kernel_[value].opcode == Opcode::Declare) declared_[kernel_[value].buffer] = false;
    }
  }

 private:
  void expect(bool holds, const char* what) const {
    if (!holds) internal_error("expected that instruction {} of {} {}", current_, kernel_.name, what);
  }

  ir::Type operand_type(const Instruction& instruction, int index) const {
    return kernel_[instruction.operands[index]].type;
  }

  void check_access(const Instruction& instruction, ir::Type type, int first_operand) const {
    const ir::Buffer& buffer = kernel_.buffers[instruction.buffer];
    expect(type.dtype == buffer.dtype, "has its buffer's dtype");
    expect(instruction.alignment <= type.lanes, "is aligned to no more than its lanes");
    for (int i = first_operand; i < std::ssize(instruction.operands); ++i) {
      const int lanes = instruction.operands[i] == kNone ? 1 : operand_type(instruction, i).lanes;
      expect(lanes == 1 || lanes == type.lanes, "has one offset and mask, or one for each lane");
    }
    if (buffer.space == ir::Space::Registers) expect(declared_[instruction.buffer], "sees its registers");
  }

  void check_registers(const Instruction& instruction, ir::Type type) const {
    const ir::Buffer& buffer = kernel_.buffers[instruction.buffer];
    expect(declared_[instruction.buffer], "sees its registers");
    expect(type == ir::Type{buffer.dtype, buffer.lanes}, "moves a whole vector of its registers");
    expect(kernel_[instruction.operands.back()].type.lanes == 1, "has a scalar index");
  }

  void check_tile_statement(const Instruction& instruction) const {
    const auto op = static_cast<ir::TileOp>(instruction.number);
    expect(kernel_.multiplier.has_value() || op == ir::TileOp::ScanSegment, "is in a kernel of tiles");
    for (int i = 0; i < count_constants(op); ++i)
      expect(kernel_[instruction.operands.at(i)].opcode == Opcode::Constant, "starts with constants");
  }

  void check_instruction(const Instruction& instruction, bool in_branch) {
    switch (instruction.opcode) {
      case Opcode::Apply:
      case Opcode::Quotient:
        for (const Value operand : instruction.operands) {
          expect(kernel_[operand].type.lanes == instruction.type.lanes, "has its operands' lanes");
        }
        return;
      case Opcode::Load:
      case Opcode::LoadRemote: return check_access(instruction, instruction.type, 0);
      case Opcode::Store: return check_access(instruction, operand_type(instruction, 0), 1);
      case Opcode::Declare: declared_[instruction.buffer] = true; return;
      case Opcode::Read: return check_registers(instruction, instruction.type);
      case Opcode::Write: return check_registers(instruction, operand_type(instruction, 0));
      case Opcode::Copy: return expect(instruction.alignment == instruction.type.lanes, "is aligned");
      case Opcode::Tile: return check_tile_statement(instruction);
      case Opcode::Signal:
        if (instruction.number >= static_cast<int>(ir::Signal::LaunchDependents)) return;
        [[fallthrough]];
      case Opcode::Shuffle:
      case Opcode::AwaitMbarrier:
      case Opcode::Barrier: return expect(!in_branch || kernel_.multiplier, "is reached by every thread");
      case Opcode::If:
        return expect(operand_type(instruction, 0) == ir::Type{DType::Bool}, "has one condition");
      default: return;
    }
  }

  const ir::Kernel& kernel_;
  std::vector<bool> visible_;
  std::vector<bool> declared_;
  Value current_ = kNone;
};

}  // namespace

void verify(const ir::Kernel& kernel) { Verifier(kernel).check_block(kernel.body, false); }

}  // namespace surefuse::lower
