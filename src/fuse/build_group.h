// Turns the tasks of a group into its nodes.
#pragma once

#include <functional>

#include "fuse/partition.h"
#include "fuse/pieces.h"

namespace surefuse::fuse {

/// Where a value is in memory: an input's one place, the places to store a result, or none.
using BufferAssignment = std::function<std::vector<Buffer>(ValueId)>;

Group build_group(const Context& context, const Tasks& tasks, const TaskGroup& task_group,
                  const BufferAssignment& read_from, const BufferAssignment& stored_to,
                  const std::optional<Piece>& piece = std::nullopt);

/// A group that only copies a tensor of this shape.
Group build_copy(const Context& context, const graph::Shape& shape, const Buffer& from, const Buffer& to);

}  // namespace surefuse::fuse
