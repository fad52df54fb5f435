#include "schedule/work.h"

#include <algorithm>
#include <bit>
#include <set>

#include "plan/cost.h"

namespace surefuse::schedule {
namespace {

using fuse::Node;
using graph::Op;
using Kind = Node::Kind;

constexpr std::int64_t kElementsToFillGpu = std::int64_t{1} << 26;
constexpr std::int64_t kLeastRowsIfUnbounded = 256;
constexpr int kLastPass = 63;

int words_of(DType dtype) { return std::max(size_of(dtype) / 4, 1); }

/// For each node, how many reductions have to end, one after the other, before it can be computed.
std::vector<int> find_levels(const Group& group) {
  std::vector<int> level(group.nodes.size());
  for (NodeId node = 0; node < std::ssize(level); ++node) {
    for (const NodeId operand : group[node].operands)
      level[node] = std::max(level[node], level[operand] + (group[operand].kind == Kind::Reduce ? 1 : 0));
  }
  return level;
}

double merge_instructions(const Node& reduction) {
  const int width = words_of(reduction.dtype);
  if (reduction.op == Op::Welford) return 32 * width;
  return graph::has_several_results(reduction.op) ? 8 * width : width;
}

double instructions_of(const Node& node) {
  if (node.kind == Kind::Apply) return plan::instructions_of(node.op, node.dtype, node.accuracy);
  if (node.kind == Kind::Reduce)
    return node.op == Op::Welford && !node.merges ? 8 * words_of(node.dtype) : merge_instructions(node);
  return node.kind == Kind::Index || node.kind == Kind::Inside ? 1 : 0;
}

Access::Pattern pattern_of(const Group& group, const Node& access, AxisSet row_axes) {
  if (!moves_along_fastest_axis(group, access)) return Access::Pattern::Broadcast;
  const int axis = fuse::unit_stride_axis(access);
  if (axis == group.rank() - 1) return Access::Pattern::Contiguous;
  const bool crosses =
      axis >= 0 && fuse::contains(row_axes, fuse::axis_bit(axis)) != has_fastest_axis(group, row_axes);
  return crosses ? Access::Pattern::Crosswise : Access::Pattern::Scattered;
}

}  // namespace

std::vector<std::uint64_t> find_passes(const Group& group, AxisSet row_axes) {
  const std::vector<int> level = find_levels(group);
  std::vector<std::uint64_t> passes(level.size());
  for (NodeId node = std::ssize(level) - 1; node >= 0; --node) {
    if (group[node].kind == Kind::Reduce || group[node].kind == Kind::Store)
      passes[node] = std::uint64_t{1} << std::min(level[node], kLastPass);
    for (const NodeId operand : group[node].operands) {
      if ((group[operand].axes & row_axes) != 0) passes[operand] |= passes[node];
    }
  }
  return passes;
}

std::vector<NodeId> find_costly_repeats(const Group& group, const std::vector<std::uint64_t>& passes) {
  std::vector<std::set<NodeId>> users(passes.size());
  for (NodeId node = 0; node < std::ssize(users); ++node) {
    for (const NodeId operand : group[node].operands) users[operand].insert(node);
  }

  // An only user that the same passes need is kept in the value's place.
  std::vector<bool> is_costly(passes.size());
  for (NodeId node = 0; node < std::ssize(users); ++node) {
    if (group[node].kind == Kind::Apply && graph::is_elementary(group[node].op)) is_costly[node] = true;
    if (!is_costly[node] || users[node].size() != 1) continue;
    const NodeId user = *users[node].begin();
    if (group[user].kind != Kind::Apply || group[user].axes != group[node].axes ||
        passes[user] != passes[node])
      continue;
    is_costly[node] = false;
    is_costly[user] = true;
  }

  std::vector<NodeId> kept;
  std::vector<std::uint64_t> computing = passes;
  for (NodeId node = std::ssize(users) - 1; node >= 0; --node) {
    if (std::popcount(passes[node]) <= 1) continue;
    computing[node] = 0;
    for (const NodeId user : users[node]) computing[node] |= computing[user];
    if (!is_costly[node] || std::popcount(computing[node]) <= 1) continue;
    kept.push_back(node);
    computing[node] = std::uint64_t{1} << std::countr_zero(computing[node]);
  }
  return kept;
}

Work::Work(const Group& group, const SizeClass& sizes) {
  const Node& main = *main_reduction(group);
  const AxisSet row_axes = fuse::axis_set(main.reduced);
  length = sizes.reduced_limit;
  rows = sizes.kept_limit != kUnbounded ? sizes.kept_limit
                                        : std::max(kElementsToFillGpu / length, kLeastRowsIfUnbounded);
  nested_rows = sizes.nested_limit;
  is_row_contiguous = has_fastest_axis(group, row_axes);
  indexed_axes = static_cast<int>(main.reduced.size());

  const std::vector<std::uint64_t> passes_of = find_passes(group, row_axes);
  std::uint64_t all_passes = 0;
  std::set<std::pair<const Reductions*, std::uint64_t>> ended;
  std::set<int> tensors;
  std::set<NodeId> invariants;
  for (NodeId id = 0; id < std::ssize(group.nodes); ++id) {
    const Node& node = group[id];
    const bool is_element = (node.loop_axes() & row_axes) != 0;
    if (node.kind == Kind::Reduce) {
      Reductions& kind = !is_element ? of_results : (node.axes & row_axes) != 0 ? down_columns : along_rows;
      int words = 0;
      for (const DType part : fuse::state_dtypes(node)) words += words_of(part);
      kind.state_words += words;
      widest_state_words = std::max(widest_state_words, words);
      kind.merge_instructions += merge_instructions(node);
      kind.passes += ended.emplace(&kind, passes_of[id]).second ? 1 : 0;
    }
    if (!is_element) {
      row_instructions += instructions_of(node);
      continue;
    }
    const int count = std::popcount(passes_of[id]);
    all_passes |= passes_of[id];
    element_instructions += count * instructions_of(node);
    repeated_instructions += std::max(count - 1, 0) * instructions_of(node);
    if (node.op == Op::Welford)
      vector_instructions += plan::instructions_of(Op::Div, node.dtype, plan::Accuracy::Portable);
    for (const NodeId operand : node.operands) {
      const AxisSet axes = group[operand].axes;
      if (node.loop_axes() != group.all_axes() || axes == 0 || axes == group.all_axes() ||
          !invariants.insert(operand).second)
        continue;
      ((axes & row_axes) == 0 ? row_values : column_values) += words_of(group[operand].dtype);
    }
    if (!node.is_access()) continue;
    accesses.push_back({pattern_of(group, node, row_axes), size_of(node.dtype), count,
                        node.kind == Kind::Store,
                        node.axes == group.all_axes() && tensors.insert(node.number).second});
  }
  passes = std::popcount(all_passes);
  may_split =
      main.is_split || (all_passes == 1 && !main.merges && down_columns.passes + of_results.passes == 0);
}

int Work::loaded_bytes() const {
  int bytes = 0;
  for (const Access& access : accesses)
    bytes += access.reaches_dram && !access.is_store ? access.element_bytes : 0;
  return bytes;
}

bool Work::is_crosswise() const {
  return std::ranges::count(accesses, Access::Pattern::Crosswise, &Access::pattern) > 0;
}

int Work::reused_bytes() const {
  int bytes = 0;
  for (const Access& access : accesses) bytes += access.is_reused() ? access.element_bytes : 0;
  return bytes;
}

}  // namespace surefuse::schedule
