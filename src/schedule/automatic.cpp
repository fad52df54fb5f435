#include "schedule/automatic.h"

#include <array>

#include "schedule/elementwise.h"
#include "schedule/indirect.h"
#include "schedule/plain.h"
#include "schedule/reductions.h"
#include "schedule/scan.h"
#include "schedule/transpose.h"
#include "support/error.h"

namespace surefuse::schedule {
namespace {

template <auto kChoose>
Declined choose_and_apply(Schedule& schedule, const Machine& machine) {
  const auto choice = kChoose(schedule.group, schedule.sizes(), machine);
  if (const auto* reason = std::get_if<const char*>(&choice)) return *reason;
  schedule.parameters = describe(std::get<0>(choice));
  apply(std::get<0>(choice), schedule, machine.target);
  return std::nullopt;
}

struct Scheduler {
  const char* name;
  Declined (*run)(Schedule&, const Machine&);
};

constexpr std::array kSchedulers{
    Scheduler{"indirect", choose_and_apply<choose_indirect>},
    Scheduler{"transpose", choose_and_apply<choose_transpose>},
    Scheduler{"elementwise", choose_and_apply<choose_elementwise>},
    Scheduler{"scan", choose_and_apply<choose_scan>},
    Scheduler{"persistent_rows", choose_and_apply<choose_persistent_rows>},
    Scheduler{"nested_rows", choose_and_apply<choose_nested_rows>},
    Scheduler{"rows", choose_and_apply<choose_rows>},
    Scheduler{"columns", choose_and_apply<choose_columns>},
    Scheduler{"plain", choose_and_apply<choose_plain>},
};

}  // namespace

Schedule schedule_automatically(Group group, const plan::Target& target, const plan::MathOptions& math) {
  group = with_full_rows_fixed(std::move(group));
  SizeClass sizes = classify(group);
  Schedule schedule(std::move(group), std::move(sizes));
  for (const Scheduler& scheduler : kSchedulers) {
    schedule.scheduler = scheduler.name;
    const Declined reason = scheduler.run(schedule, {target, math});
    if (!reason) return schedule;
    schedule.declined.push_back(formatted("{}: {}", scheduler.name, *reason));
  }
  internal_error("no scheduler took a group: {}", join(schedule.declined, "; "));
}

}  // namespace surefuse::schedule
