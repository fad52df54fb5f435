// Gives meaning to a hand-written schedule.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "fuse/options.h"
#include "graph/program.h"
#include "plan/plan.h"
#include "schedule/schedule.h"

namespace surefuse::schedule {

/// A hand-written schedule names the program's own tensors, and counts their loops. So it asks for those as
/// they were written.
constexpr plan::Options kPlanAsWritten{.uses_tiles = false, .restructures_reductions = false};
constexpr fuse::Options kFuseAsWritten{.uses_sizes = false, .simplifies = false, .constrains_loops = false};

/// Whether the program has one, and no empty tensor, which would have no loops for it to act on.
bool is_scheduled_by_hand(const graph::Program& program, std::span<const std::int64_t> symbols);

/// Nothing if no command names a tensor of the group. Throws an `Error` at a command that is illegal.
std::optional<Schedule> schedule_by_hand(const Group& group,
                                         const std::vector<graph::ScheduleCommand>& commands,
                                         const graph::Program& source);

/// The commands without their places in a file: part of a kernel's identity.
std::string describe(const std::vector<graph::ScheduleCommand>& commands);

}  // namespace surefuse::schedule
