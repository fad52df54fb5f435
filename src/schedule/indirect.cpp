#include "schedule/indirect.h"

#include <algorithm>

#include "schedule/recipes.h"

namespace surefuse::schedule {
namespace {

using Kind = fuse::Node::Kind;

constexpr std::int64_t kThreads = 128;
// Each load of a term waits for that of its index, so it takes many threads to keep the memory busy.
constexpr int kResidentThreads = 1024;
constexpr std::int64_t kCpuVectorsPerBlock = 256;
// The blocks of a scatter share out the columns, and each walks over all the indices.
constexpr std::int64_t kCpuVectorsOfScatter = 16;

/// The axes along which a scatter may meet one destination again.
AxisSet colliding_axes(const Group& group) {
  const auto store = std::ranges::find_if(group.nodes, &fuse::Node::accumulates);
  return store == group.nodes.end() ? 0 : fuse::axis_set(store->reduced);
}

/// Whether all the lanes of a vector along the last axis would take the same turns, and the same indices.
bool suits_vectors(const Group& group, bool accumulates) {
  return group.rank() > 0 && !has_fastest_axis(group, colliding_axes(group)) &&
         std::ranges::none_of(group.nodes, [&](const fuse::Node& node) {
           const bool steers = node.kind == Kind::Counter || (accumulates && node.kind == Kind::CheckIndex);
           return steers && has_fastest_axis(group, node.axes);
         });
}

void apply_to_cpu(const IndirectParameters& parameters, Schedule& schedule) {
  const Group& group = schedule.group;
  const AxisSet colliding = colliding_axes(group);
  Nest nest = loops_over(group.all_axes());
  NestEditor editor(schedule.tree, nest);
  std::vector<AxisId> axes = axes_in(group.all_axes() & ~colliding);
  if (has_fastest_axis(group, ~colliding)) {
    vectorize_last(editor, axes, 1, parameters.vector);
    axes.back() = editor.split(axes.back(), parameters.vectors_per_thread).first;
  }
  editor.parallelize(editor.merge(axes), Parallel::Block);
  blocks_first_vector_last(nest);
  schedule.follow(nest);
}

void apply_to_gpu(const IndirectParameters& parameters, Schedule& schedule) {
  Nest nest = loops_over(schedule.group.all_axes());
  NestEditor editor(schedule.tree, nest);
  std::vector<AxisId> axes = axes_in(schedule.group.all_axes());
  vectorize_last(editor, axes, 1, parameters.vector);
  const auto [blocks, threads] = editor.split(editor.merge(axes), parameters.threads);
  editor.parallelize(threads, Parallel::Thread);
  editor.parallelize(blocks, Parallel::Block);
  schedule.follow(nest);
  schedule.resident_threads = kResidentThreads;
}

}  // namespace

Choice<IndirectParameters> choose_indirect(const Group& group, const SizeClass& sizes,
                                           const Machine& machine) {
  const bool accumulates = colliding_axes(group) != 0;
  if (!accumulates && group.nodes_of(Kind::Counter).empty())
    return "no loop or destination of the group depends on data";
  const bool has_vector = suits_vectors(group, accumulates);
  if (!machine.target.is_gpu()) {
    return IndirectParameters{.vector = has_vector ? kCpuVector : 1,
                              .vectors_per_thread = accumulates ? kCpuVectorsOfScatter : kCpuVectorsPerBlock};
  }
  return IndirectParameters{has_vector && !accumulates ? gpu_vector(group, sizes, group.rank() - 1) : 1,
                            kThreads};
}

void apply(const IndirectParameters& parameters, Schedule& schedule, const plan::Target& target) {
  (target.is_gpu() ? apply_to_gpu : apply_to_cpu)(parameters, schedule);
}

std::string describe(const IndirectParameters& parameters) {
  return describe({{"vector", parameters.vector},
                   {"threads", parameters.threads},
                   {"vectors_per_thread", parameters.vectors_per_thread}});
}

}  // namespace surefuse::schedule
