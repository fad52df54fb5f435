// Which tasks may share a kernel with a matrix product, attention, or an irregular task.
#pragma once

#include <string>

#include "fuse/partition.h"

namespace surefuse::fuse {

/// Why the task cannot join the group, if either has one of those; empty if that does not stand in the way.
std::string product_obstacle(const Context& context, const Tasks& tasks, const TaskGroup& group,
                             const Task& task);

}  // namespace surefuse::fuse
