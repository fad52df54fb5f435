// A scheduler is two functions. `choose` turns a group's structure and size class into a small value of
// parameters, or declines. `apply` turns that value into loops, and decides nothing by cost.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

#include "plan/math.h"
#include "plan/target.h"
#include "schedule/schedule.h"

namespace surefuse::schedule {

struct Machine {
  const plan::Target& target;
  const plan::MathOptions& math;
};

/// Parameters, or why the scheduler does not take the group.
template <class Parameters>
using Choice = std::variant<Parameters, const char*>;

/// Such as "vector=8 threads=128", without those that are 0 or 1.
std::string describe(std::initializer_list<std::pair<std::string_view, std::int64_t>> parameters);

}  // namespace surefuse::schedule
