#include "schedule/automatic.h"

#include <algorithm>
#include <array>
#include <bit>

#include "support/error.h"

namespace surefuse::schedule {
namespace {

constexpr std::int64_t kWidestAccessBytes = 16;
// Sixteen bytes of 8-bit elements would take too many registers once widened.
constexpr std::int64_t kMostGpuLanes = 8;

struct Scheduler {
  const char* name;
  Declined (*apply)(Schedule&, const Machine&);
};

constexpr std::array<Scheduler, 5> kSchedulers{{{"transpose", schedule_transpose},
                                                {"elementwise", schedule_elementwise},
                                                {"rows", schedule_rows},
                                                {"columns", schedule_columns},
                                                {"plain", schedule_plain}}};

}  // namespace

Schedule schedule_automatically(Group group, const plan::Target& target, const plan::MathOptions& math) {
  SizeClass sizes = classify(group, false);
  Schedule schedule(std::move(group), std::move(sizes));
  for (const Scheduler& scheduler : kSchedulers) {
    schedule.scheduler = scheduler.name;
    const Declined reason = scheduler.apply(schedule, {target, math});
    if (!reason) return schedule;
    schedule.declined.push_back(formatted("{}: {}", scheduler.name, *reason));
  }
  internal_error("no scheduler took a group: {}", join(schedule.declined, "; "));
}

std::int64_t widest_access(const Schedule& schedule, AxisId axis) {
  // Only the accesses that span the most axes count: the others are mostly served by the cache.
  std::pair<int, std::int64_t> best{0, 1};
  for (const fuse::Node& node : schedule.group.nodes) {
    if (!node.is_access() || fuse::unit_stride_axis(node) != axis) continue;
    const std::int64_t alignment = schedule.group.arguments[node.number].aligned
                                       ? schedule.sizes().multiple_of(node.index - Expr::axis(axis))
                                       : 1;
    const std::int64_t lanes = std::min({alignment, kWidestAccessBytes / size_of(node.dtype), kMostGpuLanes});
    best = std::max(best, std::pair(std::popcount(node.axes), lanes));
  }
  return best.second;
}

std::int64_t gpu_vector(const Schedule& schedule, AxisId axis) {
  return std::min(widest_access(schedule, axis), schedule.sizes().multiple_of(schedule.tree[axis].extent));
}

AxisId vectorize(NestEditor& editor, AxisId axis, std::int64_t lanes) {
  if (lanes == 1) return axis;
  const auto [rest, vector] = editor.split(axis, lanes);
  editor.parallelize(vector, Parallel::Vectorize);
  return rest;
}

void blocks_first_vector_last(Nest& nest) {
  std::stable_partition(nest.begin(), nest.end(),
                        [](const Loop& loop) { return loop.parallel == Parallel::Block; });
  std::stable_partition(nest.begin(), nest.end(),
                        [](const Loop& loop) { return loop.parallel != Parallel::Vectorize; });
}

}  // namespace surefuse::schedule
