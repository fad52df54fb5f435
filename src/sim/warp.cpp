#include "sim/warp.h"

#include <algorithm>

#include "sim/barriers.h"
#include "sim/checks/mbarriers.h"
#include "sim/wave.h"
#include "support/format.h"

namespace surefuse::sim {
namespace {

// Long enough that a warp's registers stay in the host's cache for a while.
constexpr uint64_t kStepsPerTurn = 4096;

/// Activates the ready lanes that are deepest in calls and then earliest in the code, so that the others wait
/// where the paths join.
bool choose_lanes(Warp& warp) {
  const Mask ready = warp.live & ~warp.waiting & ~warp.yielded;
  if (ready == 0 || warp.parked || warp.grid.outcome.ending != Ending::Finished) return false;
  const bool has_calls = !warp.grid.program.calls.empty();
  uint64_t best = ~uint64_t{0};
  for (int lane : Lanes{ready}) {
    const uint64_t shallowness = has_calls ? ~warp.stacks[lane].size() << 32 : 0;
    best = std::min(best, shallowness | warp.resume[lane]);
  }
  warp.pc = static_cast<Pc>(best);
  warp.stop = kNoPc;
  for (int lane : Lanes{ready}) {
    if (warp.resume[lane] == warp.pc) warp.active |= bit(lane);
    if (warp.resume[lane] > warp.pc) warp.stop = std::min(warp.stop, warp.resume[lane]);
  }
  return true;
}

void run_active_lanes(Warp& warp) {
  const Instruction* code = warp.grid.program.code.data();
  uint64_t& steps = warp.grid.outcome.warp_instructions;
  do {
    const Instruction& instruction = code[warp.pc++];
    ++steps;
    Mask lanes = warp.active;
    if (instruction.guard != kNoRow) {
      lanes &= lanes_where(warp.registers[instruction.guard]) ^ (instruction.guard_negated ? kAllLanes : 0);
    }
    if (!warp.origins.empty()) follow_undefined(warp, instruction, warp.active, lanes);
    if (lanes == 0) continue;
    if (warp.in_flight.any()) warp.in_flight.check(warp, instruction, lanes);
    instruction.run(warp, instruction, lanes);
  } while (warp.pc != warp.stop);
  divert(warp, warp.active, warp.pc);
}

Mask members_of(const Warp& warp, int lane) {
  return static_cast<Mask>(warp.registers[warp.at[lane]->members][lane]);
}

/// Whether all the lanes that `leader` names are among `present`, for the same operation and with the same
/// members.
bool is_complete(const Warp& warp, int leader, Mask present) {
  const Mask members = members_of(warp, leader);
  if ((members & warp.live & ~present) != 0) return false;
  const Instruction& own = *warp.at[leader];
  for (int lane : Lanes{members & warp.live}) {
    const Instruction& other = *warp.at[lane];
    if (members_of(warp, lane) != members) return false;
    if (&other != &own && (other.collective != own.collective || other.mode != own.mode)) return false;
  }
  return true;
}

void run_collective(Warp& warp, int leader) {
  const Instruction& instruction = *warp.at[leader];
  const Mask members = members_of(warp, leader);
  const Mask lanes = members & warp.live;
  const Spot spot = spot_of(warp, leader, instruction);
  if (members != lanes) check_not_skipped(spot, warp, members & ~lanes);
  for (int lane : Lanes{instruction.aligned ? lanes : 0}) {
    if (warp.at[lane] != &instruction)
      check_same_instruction(warp, spot, spot_of(warp, lane, *warp.at[lane]));
  }
  warp.waiting &= ~lanes;
  instruction.collective(warp, lanes);
}

void run_complete_collectives(Warp& warp) {
  for (int lane : Lanes{warp.waiting}) {
    if (has(warp.waiting, lane) && is_complete(warp, lane, warp.waiting)) run_collective(warp, lane);
  }
}

void report_stranger(Warp& warp, const Instruction& instruction, int lane) {
  warp.grid.findings.report({FindingKind::Barrier, spot_of(warp, lane, instruction)}, [&] {
    return formatted("lane {} is not in the mask {:#010x} that it gives", lane, members_of(warp, lane));
  });
}

}  // namespace

bool take_turn(Warp& warp) {
  warp.yielded = 0;
  warp.turn_ends = warp.grid.outcome.warp_instructions + kStepsPerTurn;
  bool ran = false;
  for (; choose_lanes(warp); ran = true) run_active_lanes(warp);
  return ran;
}

void divert(Warp& warp, Mask lanes, Pc pc) {
  for (int lane : Lanes{lanes}) warp.resume[lane] = pc;
  warp.active &= ~lanes;
  warp.stop = warp.pc;
}

void jump(Warp& warp, Mask lanes, Pc target) {
  // Any endless path goes backwards again and again.
  if (target < warp.pc &&
      (warp.polled || warp.polled_mbarrier || warp.grid.outcome.warp_instructions >= warp.turn_ends)) {
    warp.polled_mbarrier = false;
    warp.grid.polls += std::exchange(warp.polled, false);
    warp.yielded |= lanes;
  } else if (lanes == warp.active && target <= warp.stop && warp.stop != warp.pc) {
    warp.pc = target;
    return;
  }
  divert(warp, lanes, target);
}

void exit_lanes(Warp& warp, Mask lanes) {
  divert(warp, lanes, warp.pc - 1);
  warp.live &= ~lanes;
  ++warp.grid.exits;
  if (warp.live != 0) return run_complete_collectives(warp);
  leave_barriers(warp);
  leave_wave(warp);
  if (warp.block.live_warps != 0) return;
  check_visitors_left(warp.block);
  for (const auto& [address, barrier] : warp.block.memory_barriers) check_no_stray_bytes(warp.grid, barrier);
}

void meet(Warp& warp, const Instruction& instruction, Mask lanes) {
  for (int lane : Lanes{lanes}) {
    warp.at[lane] = &instruction;
    if (has(members_of(warp, lane), lane)) continue;
    report_stranger(warp, instruction, lane);
    lanes &= ~bit(lane);
  }
  if (lanes == 0) return;
  const int leader = first_lane(lanes);
  if ((lanes & ~members_of(warp, leader)) == 0 && is_complete(warp, leader, lanes))
    return run_collective(warp, leader);
  divert(warp, lanes, warp.pc);
  warp.waiting |= lanes;
  run_complete_collectives(warp);
}

void park(Warp& warp) {
  divert(warp, warp.active, warp.pc);
  warp.parked = true;
}

void halt(Warp& warp, Ending ending) {
  warp.grid.outcome.ending = ending;
  warp.stop = warp.pc;
}

void trap(Warp& warp, const Instruction& instruction, int lane, std::string message) {
  warp.grid.outcome.trap =
      Trap{std::move(message), warp.grid.findings.site_of(spot_of(warp, lane, instruction))};
  halt(warp, Ending::Trapped);
}

}  // namespace surefuse::sim
