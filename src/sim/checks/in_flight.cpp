#include "sim/checks/in_flight.h"

#include "sim/instructions/matrix.h"
#include "sim/machine.h"
#include "support/format.h"

namespace surefuse::sim {

void InFlight::start(Warp& warp, const Instruction& product, uint32_t group) {
  const Program& program = warp.grid.program;
  const WarpgroupProduct& operands = program.products[product.target];
  const Pc pc = program.pc_of(product);
  holds_.resize(program.rows);
  newest_ = group;
  for (Row row : operands.accumulators) {
    if (is_held(row) && holds_[row].use == Use::Operand) report(warp, pc, 0, holds_[row], "writes");
    if (row != kNoRow) holds_[row] = {group, pc, Use::Accumulator};
  }
  if (operands.a.descriptor != kNoRow) return;
  for (int i = 0; i < kWarpgroupOperandRegisters; ++i) holds_[product.in[i]] = {group, pc, Use::Operand};
}

void InFlight::check(Warp& warp, const Instruction& instruction, Mask lanes) {
  const Pc pc = warp.grid.program.pc_of(instruction);
  Hold moved;
  for (int i = 0; i < instruction.input_count; ++i) {
    const Hold& hold = holds_[instruction.in[i]];
    if (!is_held(instruction.in[i]) || hold.use == Use::Operand) continue;
    if (!instruction.is_move) return report(warp, pc, first_lane(lanes), hold, "reads");
    moved = {hold.group, hold.product, Use::Alias};
  }
  for (int i = 0; i < instruction.output_count; ++i) {
    const Row row = instruction.out[i];
    Hold& hold = holds_[row];
    if (!is_held(row) || hold.use == Use::Alias) {
      if (row != kNoRow) hold = moved;
    } else if (moved.group == 0 || hold.use == Use::Operand) {
      return report(warp, pc, first_lane(lanes), hold, "writes");
    }
  }
}

void InFlight::report(Warp& warp, Pc pc, int lane, const Hold& hold, const char* verb) {
  Findings& findings = warp.grid.findings;
  const Fault fault{
      .kind = FindingKind::Race, .spot = Spot{warp.id, lane, pc}, .other = Spot{warp.id, lane, hold.product}};
  findings.report(fault, [&] {
    return formatted("this {} {} of the wgmma at {}, before a wgmma.wait_group covers it", verb,
                     hold.use == Use::Operand ? "an operand register" : "an accumulator",
                     findings.describe_line(hold.product));
  });
}

}  // namespace surefuse::sim
