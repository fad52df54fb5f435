// A reshape of a permuted tensor can leave a load contiguous along no axis, with a division in its index. An
// instance norm has the batch and the channels as one axis, which channels-last memory does not. Once such an
// axis is split at the divisor, the load can be vectorized or tiled.
#pragma once

#include "fuse/group.h"

namespace surefuse::fuse {

/// Whether the node loads an element for each of the group's, and is contiguous along no axis.
bool is_scattered_load(const Group& group, const Node& node);

/// Splits each axis that hides a load's contiguous runs.
void split_into_runs(Group& group);

}  // namespace surefuse::fuse
