// The checks that look at one access alone: its bounds, its alignment, and whether it may write.
#pragma once

#include "sim/access.h"

namespace surefuse::sim {

/// Each returns whether the access passes. One that is out of bounds must not be carried out.
bool check_bounds(const Access& access, int lane, Place place, uint64_t address);
bool check_alignment(const Access& access, int lane, Place place, uint64_t address);
bool check_writable(const Access& access, int lane, Place place);

}  // namespace surefuse::sim
