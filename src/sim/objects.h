// Gives a launch's buffers and variables their memory and their addresses.
#pragma once

#include "sim/machine.h"

namespace surefuse::sim {

void create_global_objects(Grid& grid, const Kernel& kernel);
void create_shared_objects(Block& block);

}  // namespace surefuse::sim
