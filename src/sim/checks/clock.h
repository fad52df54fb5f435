// A vector clock over every thread of a grid. It is an immutable trie whose nodes speak for whole ranges of
// threads, so that a block costs one node, and clocks that descend from one another share nearly everything.
#pragma once

#include <cstdint>
#include <memory>

#include "sim/geometry.h"

namespace surefuse::sim {

/// One count for the whole launch, which each synchronization advances.
using Time = uint32_t;

/// A clock has a time for each thread in each channel. Asynchronous operations have channels of their own, so
/// that no barrier waits for them, and a wait for one kind does not cover another.
enum class Channel : uint8_t {
  Thread,
  Copy,       ///< `cp.async`
  BulkRead,   ///< The source of a copy in a bulk group.
  BulkWrite,  ///< Its destination.
  Product,    ///< `wgmma`

  // No access is made in these. They say which writes of `Thread` a proxy fence has passed on.
  FencedShared,
  FencedGlobal,
  MapReleased,
  MapAcquired,

  FirstBarrier,  ///< From here on, one for the copies that complete on each mbarrier.
};

class Clock {
 public:
  struct Node;

  Clock() = default;
  /// What these threads did before `time`.
  static Clock of_lanes(WarpId warp, Mask lanes, Time time, Channel channel = Channel::Thread);
  static Clock of_block(BlockId block, Time time);

  bool empty() const { return root_ == nullptr; }
  void join(const Clock& other);

  /// The lanes of `warp` whose accesses at `time` are included.
  Mask covered(WarpId warp, Time time, Channel channel = Channel::Thread) const;

  /// The times of one channel alone, as those of another.
  Clock moved(Channel from, Channel to) const;

  /// True only for clocks that share their root; a join that adds nothing keeps it.
  bool operator==(const Clock&) const = default;

 private:
  explicit Clock(std::shared_ptr<const Node> root) : root_(std::move(root)) {}

  std::shared_ptr<const Node> root_;
};

}  // namespace surefuse::sim
