// A reduction whose loops run across blocks takes two kernels: the first stores each block's partial state,
// and the second reduces those in a fixed order. There are no atomics, so the bits are the same on every run.
#pragma once

#include <optional>
#include <vector>

#include "fuse/fuse.h"
#include "schedule/schedule.h"

namespace surefuse::schedule {

/// If any reduction runs across blocks, makes the schedule store the partial states in new temporaries
/// instead of using the results, and returns the group that finishes the work.
std::optional<Group> split_off_second_stage(Schedule& schedule, std::vector<fuse::Intermediate>& temporaries);

}  // namespace surefuse::schedule
