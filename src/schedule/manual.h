// Gives meaning to a hand-written schedule.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/program.h"
#include "schedule/schedule.h"

namespace surefuse::schedule {

/// Nothing if no command names a tensor of the group. Throws an `Error` at a command that is illegal.
std::optional<Schedule> schedule_by_hand(const Group& group,
                                         const std::vector<graph::ScheduleCommand>& commands,
                                         const graph::Program& source);

/// The commands without their places in a file: part of a kernel's identity.
std::string describe(const std::vector<graph::ScheduleCommand>& commands);

}  // namespace surefuse::schedule
