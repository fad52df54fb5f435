// What fusion knows about a sort. It leads a kernel, which computes its keys, and which the elementwise work
// on its results may join.
#pragma once

#include "fuse/group.h"

namespace surefuse::fuse {

/// A group with a sort has exactly these axes, even where their extent is 1. Keys vary along the last, and
/// results along the one before.
enum SortAxis : std::uint8_t { kSortedRowAxis, kRankAxis, kElementAxis };

inline bool has_sort(const Group& group) { return !group.nodes_of(Node::Kind::Sort).empty(); }

}  // namespace surefuse::fuse
