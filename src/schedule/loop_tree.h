// Arranges the stages of a schedule in one tree of loops. Stages share a loop where a position says so, and
// also where they have the same loop and neither waits for the other, so that they share their loads.
#pragma once

#include <optional>
#include <vector>

#include "schedule/schedule.h"

namespace surefuse::schedule {

struct LoopTree {
  std::optional<Loop> loop;        // none at the root, and at a leaf
  std::vector<NodeId> stages;      // all that are under it; those of a leaf do not depend on each other
  std::vector<LoopTree> children;  // in the order in which they run

  bool is_leaf() const { return children.empty(); }
};

/// Nothing if the positions would put a stage inside a loop that has to end before it can start.
std::optional<LoopTree> build_loop_tree(const Schedule& schedule);

}  // namespace surefuse::schedule
