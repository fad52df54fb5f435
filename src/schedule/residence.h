// Where a row waits between the passes of a normalization.
#pragma once

#include "plan/target.h"
#include "schedule/schedule.h"

namespace surefuse::schedule {

/// The bytes of the full-sized loads that more than one pass over a row needs.
std::int64_t reused_bytes_per_element(const Group& group, AxisSet row_axes);

/// Caches what several passes over a row need, as far as there is room. All stages already follow `nest`.
/// Returns whether any of it is in shared memory.
bool keep_rows_on_chip(Schedule& schedule, const Nest& nest, AxisSet row_axes, const plan::Target& target);

}  // namespace surefuse::schedule
