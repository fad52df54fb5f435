#include <algorithm>
#include <array>
#include <map>

#include "lower/passes.h"
#include "lower/peephole.h"
#include "plan/cost.h"

namespace surefuse::lower {
namespace {

using ir::Block;
using ir::Instruction;
using ir::kNone;
using ir::Opcode;
using ir::Value;

// With fewer in its two sides together, a select is no slower than a branch.
constexpr double kLeastInstructions = 6;
// A chain of selects would otherwise be walked again at each level.
constexpr int kMostNestedBranches = 8;

class BranchMaker {
 public:
  explicit BranchMaker(ir::Kernel& kernel) : kernel_(kernel), facts_(kernel.instructions.size()) {
    for (Value value = 0; value < std::ssize(facts_); ++value)
      facts_[value].is_predictable = is_predictable(kernel[value]);
    drop_dead_and_count_uses(kernel.body);
  }

  Block rewritten(const Block& block, int depth) {
    const int number = ++blocks_;
    for (const Value value : block) facts_[value].block = number;
    Block backwards;
    for (auto each = block.rbegin(); each != block.rend(); ++each) {
      const Value value = *each;
      if (facts_[value].block != number) continue;  // a branch has taken it
      backwards.push_back(value);
      if (depth < kMostNestedBranches && is_predictable_select(kernel_[value])) {
        const Block branch = branch_for(value, depth);
        backwards.insert(backwards.end(), branch.rbegin(), branch.rend());
      }
      for (const auto inner : {&Instruction::body, &Instruction::otherwise})
        kernel_.instructions[value].*inner = rewritten(Block(kernel_[value].*inner), depth);
    }
    return {backwards.rbegin(), backwards.rend()};
  }

 private:
  struct Facts {
    bool is_predictable = false;  // it follows from coordinates and parameters, and not from memory
    int uses = 0;
    int block = 0;
  };

  bool is_predictable(const Instruction& instruction) const {
    switch (instruction.opcode) {
      case Opcode::Constant:
      case Opcode::Parameter:
      case Opcode::BlockIndex:
      case Opcode::For: return true;
      case Opcode::Apply:
      case Opcode::Quotient:
      case Opcode::Splat:
        return std::ranges::all_of(instruction.operands,
                                   [&](Value operand) { return facts_[operand].is_predictable; });
      default: return false;
    }
  }

  bool is_predictable_select(const Instruction& instruction) const {
    if (instruction.opcode != Opcode::Apply || instruction.op != graph::Op::Where) return false;
    const Value condition = instruction.operands[0];
    return kernel_[condition].opcode == Opcode::Splat && facts_[condition].is_predictable;
  }

  /// Whether it may be done later, or not at all.
  bool is_movable(const Instruction& instruction) const {
    switch (instruction.opcode) {
      case Opcode::Apply:
      case Opcode::Quotient:
      case Opcode::ImmediateOffset:
      case Opcode::PhiloxWords:
      case Opcode::Call:
      case Opcode::Splat:
      case Opcode::Half:
      case Opcode::Lane:
      case Opcode::Join: return true;
      case Opcode::Load:
      case Opcode::LoadPattern: {
        const ir::Buffer& buffer = kernel_.buffers[instruction.buffer];
        return buffer.space == ir::Space::Global && buffer.is_constant();
      }
      default: return false;
    }
  }

  /// A dead instruction would keep its operands out of a branch.
  void drop_dead_and_count_uses(Block& block) {
    const auto is_dead = [&](Value value) { return facts_[value].uses == 0 && is_movable(kernel_[value]); };
    for (auto value = block.rbegin(); value != block.rend(); ++value) {
      if (is_dead(*value)) continue;
      Instruction& instruction = kernel_.instructions[*value];
      drop_dead_and_count_uses(instruction.body);
      drop_dead_and_count_uses(instruction.otherwise);
      for (const Value operand : instruction.operands) {
        if (operand != kNone) ++facts_[operand].uses;
      }
    }
    std::erase_if(block, is_dead);
  }

  /// The instructions of the select's block, in order, that only this operand of it needs.
  Block needed_only_by(Value select, int operand) const {
    Block found;
    std::map<Value, int> uses;
    for (std::vector pending{kernel_[select].operands[operand]}; !pending.empty();) {
      const Value value = pending.back();
      pending.pop_back();
      if (value == kNone || ++uses[value] < facts_[value].uses) continue;
      if (facts_[value].block != facts_[select].block || !is_movable(kernel_[value])) continue;
      found.push_back(value);
      pending.insert(pending.end(), kernel_[value].operands.begin(), kernel_[value].operands.end());
    }
    std::ranges::sort(found);  // operands have lower numbers than their users
    return found;
  }

  double instructions_of(const Block& block) const {
    double sum = 0;
    for (const Value value : block) {
      const Instruction& each = kernel_[value];
      if (each.type.lanes == 1 || each.opcode == Opcode::Splat) continue;
      sum +=
          each.opcode == Opcode::Apply ? plan::instructions_of(each.op, each.type.dtype, each.accuracy) : 1;
    }
    return sum;
  }

  /// If it pays, makes the select a read of registers, and returns what must come before that.
  Block branch_for(Value value, int depth) {
    const Instruction select = kernel_[value];
    // Such a side is padding, which is too seldom taken for a branch to save anything.
    if (facts_[select.operands[1]].is_predictable || facts_[select.operands[2]].is_predictable) return {};
    std::array sides{needed_only_by(value, 1), needed_only_by(value, 2)};
    if (instructions_of(sides[0]) + instructions_of(sides[1]) < kLeastInstructions) return {};
    const int buffer = static_cast<int>(kernel_.buffers.size());
    kernel_.buffers.push_back({.name = "chosen",
                               .space = ir::Space::Registers,
                               .dtype = select.type.dtype,
                               .count = 1,
                               .lanes = select.type.lanes});
    const Value zero = add_instruction(
        kernel_, {.opcode = Opcode::Constant, .literal = graph::Literal::of_integer(DType::I32, 0)});
    for (const int side : {0, 1}) {
      sides[side] = rewritten(sides[side], depth + 1);
      sides[side].push_back(add_instruction(
          kernel_,
          {.opcode = Opcode::Write, .operands = {select.operands[1 + side], zero}, .buffer = buffer}));
    }
    kernel_.instructions[value] = {
        .opcode = Opcode::Read, .type = select.type, .operands = {zero}, .buffer = buffer};
    return {zero, add_instruction(kernel_, {.opcode = Opcode::Declare, .buffer = buffer}),
            add_instruction(kernel_, {.opcode = Opcode::If,
                                      .operands = kernel_[select.operands[0]].operands,
                                      .is_select = true,
                                      .body = std::move(sides[0]),
                                      .otherwise = std::move(sides[1])})};
  }

  ir::Kernel& kernel_;
  std::vector<Facts> facts_;  // of the instructions that the kernel came with
  int blocks_ = 0;
};

}  // namespace

ir::Kernel select_to_branch(ir::Kernel kernel) {
  BranchMaker maker(kernel);
  kernel.body = maker.rewritten(kernel.body, 0);
  return kernel;
}

}  // namespace surefuse::lower
