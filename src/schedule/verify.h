// The rules that every schedule keeps, whoever made it.
#pragma once

#include "schedule/schedule.h"

namespace surefuse::schedule {

/// Throws an `InternalError` if loops miss an axis, a position is too deep, or a planned order is not kept.
void verify(const Schedule& schedule);

}  // namespace surefuse::schedule
