// A vector clock over every thread of a grid. It is an immutable trie whose nodes speak for whole ranges of
// threads, so that a block costs one node, and clocks that descend from one another share nearly everything.
#pragma once

#include <cstdint>
#include <memory>

#include "sim/geometry.h"

namespace surefuse::sim {

/// One count for the whole launch, which each synchronization advances.
using Time = uint32_t;

class Clock {
 public:
  struct Node;

  Clock() = default;
  /// What these threads did before `time`.
  static Clock of_lanes(WarpId warp, Mask lanes, Time time);
  static Clock of_block(BlockId block, Time time);

  bool empty() const { return root_ == nullptr; }
  void join(const Clock& other);

  /// The lanes of `warp` whose accesses at `time` are included.
  Mask covered(WarpId warp, Time time) const;

  /// True only for clocks that share their root; a join that adds nothing keeps it.
  bool operator==(const Clock&) const = default;

 private:
  explicit Clock(std::shared_ptr<const Node> root) : root_(std::move(root)) {}

  std::shared_ptr<const Node> root_;
};

}  // namespace surefuse::sim
