// Turns a bundle of tasks into a group.
#pragma once

#include <functional>

#include "fuse/partition.h"
#include "fuse/pieces.h"

namespace surefuse::fuse {

/// Where a value is in memory: an input's one place, the places to store a result, or none.
using Homes = std::function<std::vector<Residence>(ValueId)>;

Group build_group(const Context& context, const Tasks& tasks, const Bundle& bundle, const Homes& read_from,
                  const Homes& stored_to, const std::optional<Piece>& piece = std::nullopt);

/// A group that only copies a tensor of this shape.
Group build_copy(const Context& context, const graph::Shape& shape, const Residence& from,
                 const Residence& to);

}  // namespace surefuse::fuse
