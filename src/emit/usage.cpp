#include "emit/usage.h"

#include <algorithm>
#include <cmath>

namespace surefuse::emit {
namespace {

using graph::Op;
using ir::Opcode;
using ir::Value;

bool has_effect(Opcode opcode) {
  return opcode == Opcode::Store || opcode == Opcode::Copy || opcode == Opcode::Prefetch ||
         opcode == Opcode::InitMbarrier || opcode == Opcode::StoreAsync || opcode == Opcode::AwaitMbarrier ||
         opcode == Opcode::Barrier || opcode == Opcode::Signal || opcode == Opcode::Fault ||
         opcode == Opcode::Tile;
}

class Analysis {
 public:
  explicit Analysis(const ir::Kernel& kernel)
      : kernel_(kernel), usage_(kernel.instructions.size()), places_(kernel.instructions.size()) {
    locate(kernel.body, ir::kNone);
    mark_live();
    mark_foldable();
    mark_overflows();
  }

  std::vector<Usage> take() { return std::move(usage_); }

 private:
  struct Place {
    Value parent = ir::kNone;
    const ir::Block* block = nullptr;
    int epoch = 0;  // two instructions of one epoch see the same registers
  };

  void locate(const ir::Block& block, Value parent) {
    for (const Value value : block) {
      const ir::Instruction& instruction = kernel_[value];
      order_.push_back(value);
      places_[value] = {parent, &block, epoch_};
      if (instruction.opcode == Opcode::Write || instruction.opcode == Opcode::Transpose ||
          instruction.opcode == Opcode::Tile)
        ++epoch_;
      locate(instruction.body, value);
      locate(instruction.otherwise, value);
    }
  }

  bool reads_registers(const ir::Instruction& instruction) const {
    return (instruction.opcode == Opcode::Read || instruction.opcode == Opcode::Load ||
            instruction.opcode == Opcode::Address) &&
           kernel_.buffers[instruction.buffer].space == ir::Space::Registers;
  }

  void mark_live() {
    std::vector<Value> pending;
    std::vector<std::vector<Value>> definers(kernel_.buffers.size());
    for (const Value value : order_) {
      const Opcode opcode = kernel_[value].opcode;
      if (has_effect(opcode)) pending.push_back(value);
      if (opcode == Opcode::Declare || opcode == Opcode::Write || opcode == Opcode::Transpose)
        definers[kernel_[value].buffer].push_back(value);
    }
    while (!pending.empty()) {
      const Value value = pending.back();
      pending.pop_back();
      if (value == ir::kNone || usage_[value].live) continue;
      usage_[value].live = true;
      const ir::Instruction& instruction = kernel_[value];
      pending.push_back(places_[value].parent);
      pending.insert(pending.end(), instruction.operands.begin(), instruction.operands.end());
      if (reads_registers(instruction)) {
        std::vector<Value>& writes = definers[instruction.buffer];
        pending.insert(pending.end(), writes.begin(), writes.end());
        writes.clear();
      }
    }
    std::erase_if(order_, [&](Value value) { return !usage_[value].live; });
  }

  /// A splat is printed at each of its uses, so they are uses of its scalar.
  template <class Visit>
  void for_each_source(Value value, Visit visit) const {
    for (const Value operand : kernel_[value].operands) {
      if (operand == ir::kNone) continue;
      visit(kernel_[operand].opcode == Opcode::Splat ? kernel_[operand].operands[0] : operand);
    }
  }

  void mark_foldable() {
    std::vector<int> uses(usage_.size());
    std::vector<Value> last_user(usage_.size());
    for (const Value value : order_) {
      if (kernel_[value].opcode == Opcode::Splat) continue;
      for_each_source(value, [&](Value source) {
        ++uses[source];
        last_user[source] = value;
      });
    }
    std::vector<bool> sees_registers(usage_.size());
    for (const Value value : order_) {
      const ir::Instruction& instruction = kernel_[value];
      // Accesses to memory and to other threads stay where the schedule put them.
      const bool is_pinned = instruction.opcode == Opcode::Shuffle || instruction.opcode == Opcode::Tile ||
                             instruction.opcode == Opcode::LoadRemote ||
                             (instruction.opcode == Opcode::Load && !reads_registers(instruction));
      if (uses[value] != 1 || is_pinned) continue;
      bool sees = reads_registers(instruction);
      for_each_source(value, [&](Value source) { sees = sees || sees_registers[source]; });
      const Value user = last_user[value];
      usage_[value].foldable = places_[user].block == places_[value].block &&
                               kernel_[user].opcode != Opcode::For &&
                               (!sees || places_[user].epoch == places_[value].epoch);
      sees_registers[value] = sees && usage_[value].foldable;
    }
  }

  /// A bound on the magnitude of an integer, were it not to wrap.
  double bound_of(const ir::Instruction& instruction, const std::vector<double>& bounds) const {
    const auto operand = [&](int i) { return bounds[instruction.operands[i]]; };
    switch (instruction.opcode) {
      case Opcode::Constant: return std::fabs(instruction.literal.real());
      case Opcode::ThreadIndex: return kernel_.threads;
      case Opcode::BlockIndex: return 0x1p48;  // more blocks than any grid has
      case Opcode::LaneIndex: return instruction.type.lanes;
      case Opcode::Splat:
      case Opcode::Quotient: return operand(0);
      case Opcode::For: return std::max(operand(0), operand(1));
      case Opcode::Apply: break;
      default: return HUGE_VAL;
    }
    switch (instruction.op) {
      case Op::Add:
      case Op::Sub: return operand(0) + operand(1);
      case Op::Mul: return operand(0) * operand(1);
      case Op::And: return kernel_[instruction.operands[1]].literal.integer() > 0 ? operand(1) : HUGE_VAL;
      case Op::Cast:
        return graph::is_integer(kernel_[instruction.operands[0]].type.dtype) ? operand(0) : HUGE_VAL;
      default: return HUGE_VAL;
    }
  }

  /// Data is whatever reaches a stored value, a select or a bounds check other than as an address.
  std::vector<bool> find_data() const {
    std::vector<bool> is_data(usage_.size());
    for (auto value = order_.rbegin(); value != order_.rend(); ++value) {
      const ir::Instruction& instruction = kernel_[*value];
      const Opcode opcode = instruction.opcode;
      if (opcode == Opcode::Store || opcode == Opcode::StoreAsync || opcode == Opcode::Write ||
          opcode == Opcode::Fault || instruction.is_select) {
        is_data[instruction.operands[0]] = true;
      } else if (is_data[*value] && instruction.buffer == ir::kNone) {
        for (const Value operand : instruction.operands) is_data[operand] = true;
      }
    }
    return is_data;
  }

  void mark_overflows() {
    const std::vector<bool> is_data = find_data();
    std::vector<double> bounds(usage_.size(), HUGE_VAL);
    for (const Value value : order_) {
      const DType dtype = kernel_[value].type.dtype;
      if (dtype != DType::I32 && dtype != DType::I64) continue;
      const double limit = dtype == DType::I32 ? 0x1p31 : 0x1p63;
      const double bound = bound_of(kernel_[value], bounds);
      // Half the limit leaves room for the rounding of the bounds.
      usage_[value].may_overflow = is_data[value] && !(bound < limit / 2);
      bounds[value] = bound < limit ? bound : limit;
    }
  }

  const ir::Kernel& kernel_;
  std::vector<Usage> usage_;
  std::vector<Place> places_;
  std::vector<Value> order_;  // as printed
  int epoch_ = 0;
};

}  // namespace

std::vector<Usage> analyze_usage(const ir::Kernel& kernel) { return Analysis(kernel).take(); }

}  // namespace surefuse::emit
