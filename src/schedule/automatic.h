// Schedules a group that has no hand-written schedule.
#pragma once

#include "schedule/scheduler.h"

namespace surefuse::schedule {

/// Why a scheduler left the schedule untouched, or nothing if it made one.
using Declined = std::optional<std::string>;

/// Uses the first scheduler that takes the group.
Schedule schedule_automatically(Group group, const plan::Target& target, const plan::MathOptions& math);

}  // namespace surefuse::schedule
