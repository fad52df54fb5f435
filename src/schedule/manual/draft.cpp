#include "schedule/manual/draft.h"

#include "support/error.h"

namespace surefuse::schedule {

AxisSet Draft::roots(const Nest& loops) const {
  AxisSet all = 0;
  for (const Loop& loop : loops) all |= roots(loop);
  return all;
}

void refuse(const ScheduleCommand& command, const std::string& reason) {
  fail("{}{}", command.location.empty() ? "" : command.location + ": error: ", reason);
}

}  // namespace surefuse::schedule
