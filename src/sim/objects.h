// Gives a launch's buffers and variables their memory and their addresses.
#pragma once

#include "sim/machine.h"

namespace surefuse::sim {

/// The simulated address for a host pointer into a buffer.
std::optional<uint64_t> translate(const Grid& grid, uint64_t word);

Object object_for(Grid& grid, Allocation& allocation);
void create_global_objects(Grid& grid, const Kernel& kernel);
void create_shared_objects(Block& block);

}  // namespace surefuse::sim
