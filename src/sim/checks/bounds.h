// The checks that look at one access alone: its bounds, its alignment, and whether it may write.
#pragma once

#include "sim/machine.h"

namespace surefuse::sim {

inline bool is_inside(const Access& access, Place place) {
  return place.object && place.offset >= 0 &&
         static_cast<uint64_t>(place.offset) + access.size <= place.object->size;
}

/// If so, the checks below would find nothing.
inline bool is_plainly_valid(const Access& access, Place place, uint64_t address) {
  return is_inside(access, place) && (address & (access.alignment - 1)) == 0 &&
         (access.action == Action::Read ||
          (place.object->label->writable && place.object->element_mask.empty()));
}

/// Each returns whether the access passes. One that is out of bounds must not be carried out.
bool check_bounds(const Access& access, int lane, Place place, uint64_t address);
bool check_alignment(const Access& access, int lane, Place place, uint64_t address);
bool check_writable(const Access& access, int lane, Place place);

}  // namespace surefuse::sim
