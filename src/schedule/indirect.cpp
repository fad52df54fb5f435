#include "schedule/indirect.h"

#include <algorithm>

#include "plan/cost.h"
#include "schedule/recipes.h"
#include "support/integers.h"

namespace surefuse::schedule {
namespace {

using Kind = fuse::Node::Kind;

constexpr std::int64_t kThreads = 256;
// Each load of a term waits for that of its index, so it takes many threads to keep the memory busy. These
// have 64 registers each, and the more have 40, which hold little more than the terms in flight.
constexpr int kResidentThreads = 1024;
constexpr int kMoreResidentThreads = 1536;
constexpr int kFirstCapabilityWithMore = 80;
constexpr int kMostLightOperations = 8;
// In a large kernel, so many atomics are in flight together, or so many vectors share the look-up of their
// run.
constexpr std::int64_t kVectorsPerThread = 4;
// In a shorter row, the thread with the longest run would then keep all others waiting.
constexpr std::int64_t kLeastVectorsInSharedRow = 512;
// A block with a private copy takes enough terms to repay clearing it and passing it on.
constexpr std::int64_t kLeastPrivateTurns = 16;
constexpr std::int64_t kTermsOfPrivateElement = 4;
constexpr std::int64_t kTermsInFlight = 8;
constexpr std::int64_t kCpuVectorsPerBlock = 256;
// The blocks of a scatter share out the columns, and each walks over all the indices.
constexpr std::int64_t kCpuVectorsOfScatter = 16;

/// The axes along which a scatter may meet one destination again.
AxisSet colliding_axes(const Group& group) {
  const auto store = std::ranges::find_if(group.nodes, &fuse::Node::accumulates);
  return store == group.nodes.end() ? 0 : fuse::axis_set(store->reduced);
}

/// Of the one destination, if that is a short vector of 32-bit integers; else 0.
std::int64_t private_elements(const Group& group) {
  const std::vector<NodeId> stores = group.nodes_of(Kind::Store);
  const fuse::Node& store = group[stores.front()];
  const std::optional<graph::Variable> index = store.index.variable();
  if (stores.size() > 1 || store.dtype != DType::I32 || !index || index->kind != graph::Variable::Kind::Data)
    return 0;
  const std::int64_t elements = group[index->id].index.constant().value_or(0);
  return elements <= plan::kMostPrivateElements ? elements : 0;
}

/// Whether all the lanes of a vector along the last axis would take the same turns, and the same indices.
bool suits_vectors(const Group& group) {
  const bool accumulates = colliding_axes(group) != 0;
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
  const bool shares_row = parameters.vectors_per_thread > 1 && colliding_axes(schedule.group) == 0;
  std::optional<AxisId> turns;
  if (shares_row)
    std::tie(turns, axes.back()) = editor.split_into(axes.back(), parameters.vectors_per_thread);
  auto [blocks, threads] = editor.split(editor.merge(axes), parameters.threads);
  if (!shares_row && parameters.vectors_per_thread > 1) {
    std::tie(blocks, turns) = editor.split(blocks, parameters.vectors_per_thread);
    if (parameters.private_elements == 0) editor.parallelize(*turns, Parallel::Unroll);
  }
  editor.parallelize(threads, Parallel::Thread);
  editor.parallelize(blocks, Parallel::Block);
  if (turns) editor.reorder({blocks, threads, *turns});
  schedule.follow(nest);
  schedule.resident_threads = parameters.resident_threads;
  if (parameters.private_elements == 0) return;
  load_in_batches(schedule, nest, *turns, kTermsInFlight);
  schedule.placements[schedule.group.nodes_of(Kind::Store).front()].private_elements =
      parameters.private_elements;
}

/// The extent of the last axis if it is a constant that vectors may run along, and otherwise 0.
std::int64_t known_row(const Group& group, const SizeClass& sizes) {
  return suits_vectors(group) && sizes.axis_limits.back() != kUnbounded ? sizes.axis_limits.back() : 0;
}

IndirectParameters choose_for_cpu(const Group& group, const SizeClass& sizes) {
  const std::int64_t vector = suits_vectors(group) ? kCpuVector : 1;
  if (colliding_axes(group) != 0) return {.vector = vector, .vectors_per_thread = kCpuVectorsOfScatter};
  // Rows lie anywhere in memory, so as much of each as registers hold is fetched at once.
  const std::int64_t row = known_row(group, sizes);
  return {.vector = row > 0 && row % kMostLanes == 0 ? kMostLanes : vector,
          .vectors_per_thread = kCpuVectorsPerBlock};
}

/// Whether little is computed or loaded for each element, beside the terms themselves.
bool is_light(const Group& group) {
  int operations = 0;
  for (const fuse::Node& node : group.nodes) {
    if (!graph::is_float(node.dtype)) continue;
    if (node.dtype == DType::F64 || graph::is_elementary(node.op)) return false;
    if (node.kind == Kind::Load || (node.kind == Kind::Apply && node.op != graph::Op::Cast)) ++operations;
  }
  return operations <= kMostLightOperations;
}

IndirectParameters choose_for_gpu(const Group& group, const SizeClass& sizes, const plan::Target& target) {
  const bool is_large = sizes.kept_limit > kSmallKernel;
  const bool fits_more = plan::capability_of(target.name) >= kFirstCapabilityWithMore && is_light(group);
  IndirectParameters chosen{.threads = kThreads,
                            .resident_threads = fits_more ? kMoreResidentThreads : kResidentThreads};
  const bool accumulates = colliding_axes(group) != 0;
  if (!accumulates && suits_vectors(group)) chosen.vector = gpu_vector(group, sizes, group.rank() - 1);
  if (is_large && (accumulates || known_row(group, sizes) >= kLeastVectorsInSharedRow * chosen.vector))
    chosen.vectors_per_thread = kVectorsPerThread;
  if (accumulates && sizes.kept_limit > plan::kMostTermsNotPrivatized)
    chosen.private_elements = private_elements(group);
  if (chosen.private_elements > 0) {
    chosen.vectors_per_thread = std::max(
        kLeastPrivateTurns, ceil_power_of_two(kTermsOfPrivateElement * chosen.private_elements) / kThreads);
  }
  return chosen;
}

}  // namespace

Choice<IndirectParameters> choose_indirect(const Group& group, const SizeClass& sizes,
                                           const Machine& machine) {
  if (colliding_axes(group) == 0 && group.nodes_of(Kind::Counter).empty())
    return "no loop or destination of the group depends on data";
  return machine.target.is_gpu() ? choose_for_gpu(group, sizes, machine.target)
                                 : choose_for_cpu(group, sizes);
}

void apply(const IndirectParameters& parameters, Schedule& schedule, const plan::Target& target) {
  (target.is_gpu() ? apply_to_gpu : apply_to_cpu)(parameters, schedule);
}

std::string describe(const IndirectParameters& parameters) {
  return describe({{"vector", parameters.vector},
                   {"threads", parameters.threads},
                   {"vectors_per_thread", parameters.vectors_per_thread},
                   {"resident_threads", parameters.resident_threads},
                   {"private_elements", parameters.private_elements}});
}

}  // namespace surefuse::schedule
