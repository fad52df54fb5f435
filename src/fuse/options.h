// The liberties that fusion may take. Whoever will schedule the groups chooses them.
#pragma once

namespace surefuse::fuse {

struct Options {
  /// Whether the sizes of this call may shape a group. If not, it has the same axes at every size.
  bool uses_sizes = true;
  /// Whether values and axes may be merged, dropped or reordered. If not, each value has a node, and each
  /// named one lists the axes of its dimensions.
  bool simplifies = true;
  /// Whether a group may be right only with suitable loops: one with reductions over different axes, or one
  /// that overwrites what it reads.
  bool constrains_loops = true;
};

}  // namespace surefuse::fuse
