#include "sim/checks/divergence.h"

#include "sim/machine.h"
#include "support/format.h"

namespace surefuse::sim {
namespace {

std::string describe_operation(const Program& program, Pc pc) {
  const std::string_view opcode = program.locations[pc].opcode;
  if (opcode == "call") return "exchange between lanes";
  return opcode.starts_with("bar") ? "barrier" : formatted("warp-wide {}", opcode);
}

Spot waiting_spot(const Warp& warp, int lane) {
  return {warp.id, lane, warp.grid.program.pc_of(*warp.at[lane])};
}

}  // namespace

// A return is taken to lead to every call of its function.
std::vector<Pc> Reachability::successors(Pc pc) const {
  const Instruction& instruction = program_.code[pc];
  const auto may_call = [&](const Instruction& call, size_t function) {
    return call.successor == Successor::Callee &&
           program_.calls[call.target].callee.value_or(function) == function;
  };
  std::vector<Pc> next;
  if (instruction.successor == Successor::Target) next = {instruction.target};
  if (instruction.successor == Successor::Table) next = program_.branch_tables[instruction.target];
  for (size_t i = 1; instruction.successor == Successor::Callee && i < program_.functions.size(); ++i) {
    if (may_call(instruction, i)) next.push_back(program_.functions[i].entry);
  }
  for (Pc call = 0; instruction.successor == Successor::Caller && call < program_.code.size(); ++call) {
    if (may_call(program_.code[call], instruction.target)) next.push_back(call + 1);
  }
  if (instruction.successor == Successor::Next || instruction.guard != kNoRow) next.push_back(pc + 1);
  return next;
}

bool Reachability::reaches(Pc from, Pc to) {
  std::vector<bool>& reached = reached_[from];
  if (!reached.empty()) return reached[to];
  reached.resize(program_.code.size());
  for (std::vector<Pc> pending = {from}; !pending.empty();) {
    const Pc pc = pending.back();
    pending.pop_back();
    for (Pc next : successors(pc)) {
      if (!reached[next]) pending.push_back(next);
      reached[next] = true;
    }
  }
  return reached[to];
}

void check_not_skipped(Spot waiter, const Warp& warp, Mask absent) {
  Grid& grid = warp.grid;
  Pc cleared = kNoPc;
  for (int lane : Lanes{absent}) {
    const Spot skipper{warp.id, lane, warp.last_access[lane]};
    if (skipper.pc == kNoPc || skipper.pc == cleared) continue;
    cleared = skipper.pc;
    if (!grid.reachability.reaches(waiter.pc, skipper.pc) || grid.reachability.reaches(skipper.pc, waiter.pc))
      continue;
    const Fault fault{.kind = FindingKind::Barrier, .spot = waiter, .other = skipper, .skipped = true};
    return grid.findings.report(fault, [&] {
      return formatted("{} skipped this {} and went on to {}", grid.findings.describe_thread(skipper),
                       describe_operation(grid.program, waiter.pc), grid.findings.describe_line(skipper.pc));
    });
  }
}

void check_same_instruction(const Warp& warp, Spot waiter, Spot other) {
  if (waiter.pc == other.pc) return;
  Findings& findings = warp.grid.findings;
  findings.report({FindingKind::Barrier, waiter, nullptr, 0, 0, other}, [&] {
    return formatted("all threads must reach the same {}, but {} is at the one at {}",
                     describe_operation(warp.grid.program, waiter.pc), findings.describe_thread(other),
                     findings.describe_line(other.pc));
  });
}

void report_deadlock(Cluster& cluster) {
  std::optional<Spot> waiter;
  std::optional<Spot> other;
  for (const Block& block : cluster.blocks) {
    for (const Warp& warp : block.warps) {
      for (int lane : Lanes{warp.live}) {
        const Spot spot = waiting_spot(warp, lane);
        if (!waiter) waiter = spot;
        if (!other && spot.pc != waiter->pc) other = spot;
      }
    }
  }
  if (!waiter) return;
  Grid& grid = cluster.grid;
  grid.findings.report({FindingKind::Barrier, waiter, nullptr, 0, 0, other}, [&] {
    const std::string reason = other ? formatted("{} waits at {}", grid.findings.describe_thread(*other),
                                                 grid.findings.describe_line(other->pc))
                                     : "the threads that it waits for have exited or name other threads";
    return formatted("this {} can never complete: {}", describe_operation(grid.program, waiter->pc), reason);
  });
}

}  // namespace surefuse::sim
