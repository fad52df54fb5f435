// The schedule of last resort: one thread for each result, which walks the reduced axes in order.
#pragma once

#include "schedule/scheduler.h"

namespace surefuse::schedule {

struct PlainParameters {
  std::int64_t threads = 1;
};

Choice<PlainParameters> choose_plain(const Group& group, const SizeClass& sizes, const Machine& machine);
void apply(const PlainParameters& parameters, Schedule& schedule, const plan::Target& target);
std::string describe(const PlainParameters& parameters);

}  // namespace surefuse::schedule
