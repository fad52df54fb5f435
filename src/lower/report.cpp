#include "lower/report.h"

#include <algorithm>
#include <bit>
#include <cctype>
#include <set>

#include "support/format.h"
#include "support/kernel_name.h"

namespace surefuse::lower {
namespace {

using fuse::NodeId;
using Kind = fuse::Node::Kind;

constexpr std::size_t kMostOperationsInName = 3;
constexpr std::size_t kLongestTensorInName = 24;

/// Its words, each after an underscore.
std::string as_suffix(std::string_view text) {
  std::string identifier = "_";
  for (const char c : text.substr(0, kLongestTensorInName)) {
    if (std::isalnum(static_cast<unsigned char>(c)) != 0 && static_cast<unsigned char>(c) < 128) {
      identifier += c;
    } else if (identifier.back() != '_') {
      identifier += '_';
    }
  }
  if (identifier.back() == '_') identifier.pop_back();
  return identifier;
}

}  // namespace

std::string kernel_name(const fuse::Group& group, const std::string& identity) {
  std::vector<std::string_view> operations;
  const auto collect = [&](const auto& is_telling) {
    for (const fuse::Node& node : group.nodes) {
      const bool computes = !node.reduced.empty() || node.kind == Kind::Apply || node.op > graph::Op::Sort;
      if (!computes || !is_telling(node.op) || operations.size() == kMostOperationsInName) continue;
      if (std::count(operations.begin(), operations.end(), graph::name_of(node.op)) == 0)
        operations.push_back(graph::name_of(node.op));
    }
  };
  collect([](graph::Op op) {
    return op == graph::Op::Matmul || op >= graph::Op::Attention || graph::is_reduction(op) ||
           graph::is_elementary(op);
  });
  if (operations.empty()) collect([](graph::Op op) { return op > graph::Op::Cast; });
  if (operations.empty()) operations.emplace_back("copy");
  const std::string& result = group.arguments[group[group.nodes_of(Kind::Store).front()].number].name;
  return with_hash(join(operations, "_") + as_suffix(result), identity);
}

std::vector<TensorReport> report_tensors(const schedule::Schedule& schedule,
                                         const std::vector<Memory>& memories, const graph::Program& source,
                                         int launch) {
  const fuse::Group& group = schedule.group;
  const std::vector<std::vector<NodeId>> consumers = schedule.consumers();
  std::set<std::string> in_memory;
  for (const fuse::Node& node : group.nodes) {
    if (node.is_access()) in_memory.insert(group.arguments[node.number].name);
  }

  std::vector<TensorReport> reports;
  const auto report = [&](const std::string& name, NodeId node) {
    const schedule::Placement& own = schedule.placements[node];
    const bool has_loops = own.is_stage || !own.loops.empty() || consumers[node].empty();
    const schedule::Nest& loops = has_loops ? own.loops : schedule.placements[consumers[node].front()].loops;
    TensorReport tensor{name, launch, {}, has_loops ? own.position : static_cast<int>(loops.size())};
    for (const schedule::Loop& loop : loops) tensor.loops.push_back(schedule.describe(node, loop));
    tensor.memory = in_memory.contains(name) ? "global" : "inline";
    if (own.is_stage) tensor.memory = memories[node] == Memory::Shared ? "shared" : "registers";
    reports.push_back(std::move(tensor));
  };
  for (const fuse::Tensor& tensor : group.tensors) {
    if (!tensor.name.empty()) report(tensor.name, tensor.node);
  }
  for (const NodeId reduction : group.nodes_of(Kind::Reduce)) {
    if (!graph::has_several_results(group[reduction].op) || source.is_machine_made()) continue;
    for (const auto& [name, value] : source.names) {
      if (source[value].op == graph::Op::Result && source[value].operands[0] == group[reduction].origin)
        report(name, reduction);
    }
  }
  return reports;
}

std::int64_t reduction_depth(const schedule::Schedule& schedule, NodeId reduction) {
  if (const fuse::Node& scan = schedule.group[reduction]; scan.looks_back()) {
    // Through one piece's total and another's running sum, and between them a tree with few joins.
    const std::int64_t length = schedule.group.value_of(schedule.group.size_of(fuse::axis_set(scan.reduced)));
    return 2 * scan.order.chunk + std::bit_width(static_cast<std::uint64_t>(length));
  }
  std::int64_t steps = 1;
  std::int64_t totals = 1;
  std::int64_t halvings = 0;
  for (const schedule::Loop& loop : schedule.placements[reduction].loops) {
    if (!schedule.reduces(reduction, loop)) continue;
    const std::int64_t extent = schedule.group.value_of(schedule.tree[loop.axis].extent);
    if (loop.keeps_iterations_apart()) {
      halvings += std::bit_width(static_cast<std::uint64_t>(extent - 1));
    } else {
      (loop.takes_folded_results() ? totals : steps) *= extent;
    }
  }
  // Each step of a running maximum may scale the sum: by an exponential within 2 ulp, and a product.
  const std::int64_t roundings = schedule.group[reduction].op == graph::Op::SumExp ? 6 : 1;
  // Across threads, a scan then adds the earlier waves, the earlier tiles and the thread's own piece.
  const std::int64_t joins = schedule.group[reduction].is_scan() && halvings > 0 ? 3 : 0;
  return roundings * (steps + totals - 1 + halvings + joins);
}

}  // namespace surefuse::lower
