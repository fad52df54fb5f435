// Where a row waits between the passes of a normalization.
#pragma once

#include "plan/target.h"
#include "schedule/schedule.h"

namespace surefuse::schedule {

/// Caches what several passes over a row need, as far as there is room. All stages already follow `nest`.
void keep_rows_on_chip(Schedule& schedule, const Nest& nest, AxisSet row_axes, const plan::Target& target);

}  // namespace surefuse::schedule
