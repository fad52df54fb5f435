// The schedule of last resort: one thread for each result, which walks the reduced axes in order.
#include <algorithm>

#include "schedule/automatic.h"

namespace surefuse::schedule {

Declined schedule_plain(Schedule& schedule, const Machine& machine) {
  constexpr std::int64_t kThreads = 128;
  const Group& group = schedule.group;
  const fuse::Node* reduction = main_reduction(group);
  const std::vector<AxisId> reduced = reduction != nullptr ? reduction->reduced : std::vector<AxisId>();

  Nest nest = loops_over(group.all_axes() & ~fuse::axis_set(reduced));
  NestEditor editor(schedule.tree, nest);
  AxisId results = editor.merge(axes_in(group.all_axes() & ~fuse::axis_set(reduced)));
  if (machine.target.is_gpu()) {
    const auto [blocks, threads] = editor.split(results, kThreads);
    editor.parallelize(threads, Parallel::Thread);
    results = blocks;
  }
  editor.parallelize(results, Parallel::Block);
  for (const AxisId axis : reduced) nest.push_back({axis});
  schedule.follow(nest);
  return std::nullopt;
}

}  // namespace surefuse::schedule
