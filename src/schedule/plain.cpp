#include "schedule/plain.h"

namespace surefuse::schedule {

Choice<PlainParameters> choose_plain(const Group&, const SizeClass&, const Machine& machine) {
  constexpr std::int64_t kThreads = 128;
  return PlainParameters{machine.target.is_gpu() ? kThreads : 1};
}

void apply(const PlainParameters& parameters, Schedule& schedule, const plan::Target& target) {
  const Group& group = schedule.group;
  const fuse::Node* reduction = main_reduction(group);
  const std::vector<AxisId> reduced = reduction != nullptr ? reduction->reduced : std::vector<AxisId>();

  Nest nest = loops_over(group.all_axes() & ~fuse::axis_set(reduced));
  NestEditor editor(schedule.tree, nest);
  AxisId results = editor.merge(axes_in(group.all_axes() & ~fuse::axis_set(reduced)));
  if (target.is_gpu()) {
    const auto [blocks, threads] = editor.split(results, parameters.threads);
    editor.parallelize(threads, Parallel::Thread);
    results = blocks;
  }
  editor.parallelize(results, Parallel::Block);
  for (const AxisId axis : reduced) nest.push_back({axis});
  schedule.follow(nest);
}

std::string describe(const PlainParameters& parameters) {
  return describe({{"threads", parameters.threads}});
}

}  // namespace surefuse::schedule
