// Finds barriers and warp-wide operations that not all of their threads reach.
#pragma once

#include <map>
#include <vector>

#include "sim/geometry.h"
#include "sim/program.h"

namespace surefuse::sim {

struct Cluster;

/// Which instructions can run after which, worked out on demand.
class Reachability {
 public:
  explicit Reachability(const Program& program) : program_(program) {}

  bool reaches(Pc from, Pc to);

 private:
  std::vector<Pc> successors(Pc pc) const;

  const Program& program_;
  std::map<Pc, std::vector<bool>> reached_;
};

/// Hardware lets a barrier go on without threads that have exited, and kernels rely on it to return early.
/// But a thread that ran code which lies past the barrier has skipped it. `absent` are exited lanes of
/// `warp`.
void check_not_skipped(Spot waiter, const Warp& warp, Mask absent);

/// For operations that all threads must reach at one and the same instruction.
void check_same_instruction(const Warp& warp, Spot waiter, Spot other);

/// No thread of the cluster can run, and not all have exited.
void report_deadlock(Cluster& cluster);

}  // namespace surefuse::sim
