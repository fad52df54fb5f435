// Runs a warp whose lanes may diverge, wait for one another and join again.
#pragma once

#include <string>

#include "sim/machine.h"

namespace surefuse::sim {

/// Runs until every lane has exited, waits, or has had its turn. Returns whether anything ran.
bool take_turn(Warp& warp);

/// Takes active lanes aside, to go on at `pc` later.
void divert(Warp& warp, Mask lanes, Pc pc);
void jump(Warp& warp, Mask lanes, Pc target);
void exit_lanes(Warp& warp, Mask lanes);

/// The handler of every collective: holds the lanes until all their members have come.
void meet(Warp& warp, const Instruction& instruction, Mask lanes);

/// Makes the whole warp wait, until `parked` is cleared.
void park(Warp& warp);

/// Ends the launch.
void halt(Warp& warp, Ending ending);
void trap(Warp& warp, const Instruction& instruction, int lane, std::string message);

/// The lanes in which a predicate holds.
inline Mask lanes_where(const Register& predicate) {
  Mask lanes = 0;
  for (int lane = 0; lane < kWarpSize; ++lane) lanes |= static_cast<Mask>(predicate[lane] & 1) << lane;
  return lanes;
}

inline Spot spot_of(const Warp& warp, int lane, const Instruction& instruction) {
  return {warp.id, lane, warp.grid.program.pc_of(instruction)};
}

}  // namespace surefuse::sim
