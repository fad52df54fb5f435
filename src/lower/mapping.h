// Gives each parallel loop its share of the hardware's numbers: some bits of a thread's, a digit of a
// block's. Threads and blocks that a stage has no loop for repeat its work, and so have its results too.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "plan/target.h"
#include "schedule/loop_tree.h"

namespace surefuse::lower {

using schedule::AxisId;
using schedule::Loop;
using schedule::Nest;
using schedule::NodeId;
using schedule::Schedule;

/// Consecutive bits of a thread's number.
struct Field {
  int shift = 0;
  int bits = 0;

  int mask() const { return ((1 << bits) - 1) << shift; }
  bool operator==(const Field&) const = default;
};

struct Mapping {
  int threads = 1;
  int cluster = 1;
  std::vector<AxisId> block_axes;  // the last one changes fastest

  // By node.
  std::vector<std::map<AxisId, Field>> fields;
  std::vector<Memory> memories;

  /// The bits of a thread's number that tell a stage's work apart.
  int thread_bits(NodeId stage) const;
};

/// Turns the loops that the target cannot run in parallel into serial ones, with the same results.
Schedule adapt_to_target(Schedule schedule, const plan::Target& target);

/// What tells the kernel of an adapted schedule from the one that a whole GPU would get. It is empty if they
/// cannot differ.
std::string partition_variant(const Schedule& schedule, const plan::Target& target);

/// Throws an `Error` if a hand-written schedule does not fit the target.
Mapping map_to_hardware(const Schedule& schedule, const schedule::LoopTree& loops,
                        const plan::Target& target);

}  // namespace surefuse::lower
