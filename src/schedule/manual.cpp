#include "schedule/manual.h"

#include <algorithm>
#include <map>

#include "schedule/manual/draft.h"
#include "support/format.h"

namespace surefuse::schedule {
namespace {

using Kind = fuse::Node::Kind;

/// One loop for each dimension, then one for each axis that only a gathered index varies along.
Nest first_loops(AxisTree& tree, const fuse::Tensor& tensor, AxisSet axes) {
  Nest loops;
  for (const std::vector<int>& dimension : tensor.dimensions) {
    AxisId axis = dimension.empty() ? tree.unit(std::ssize(loops)) : dimension.front();
    for (std::size_t i = 1; i < dimension.size(); ++i) axis = tree.merge(axis, dimension[i]);
    loops.push_back({axis});
    axes &= ~tree[axis].roots;
  }
  for (const Loop& loop : loops_over(axes)) loops.push_back(loop);
  return loops;
}

Draft first_draft(const Group& group) {
  Draft draft{Schedule(group, classify_for_any_loops(group)), std::vector<Wish>(group.nodes.size())};
  draft.schedule.scheduler = "by hand";
  draft.schedule.has_free_loops = true;
  for (fuse::Node& node : draft.schedule.group.nodes) node.order = {};
  for (const fuse::Tensor& tensor : group.tensors) {
    draft.wishes[tensor.node] = {true,
                                 first_loops(draft.schedule.tree, tensor, group[tensor.node].loop_axes())};
  }
  for (const NodeId store : group.nodes_of(Kind::Store))
    draft.wishes[store] = {true, loops_over(group[store].axes)};
  return draft;
}

void check_vectors(const Draft& draft) {
  for (const Wish& wish : draft.wishes) {
    const auto vector = std::find_if(wish.loops.begin(), wish.loops.end(),
                                     [](const Loop& loop) { return loop.parallel == Parallel::Vectorize; });
    if (wish.loops.end() - vector <= 1) continue;
    const auto culprit = wish.vectorize != nullptr ? wish.vectorize : wish.request->command;
    refuse(*culprit, formatted("cannot vectorize loop {} of '{}': only its innermost loop can be a vector",
                               vector - wish.loops.begin(), culprit->tensor));
  }
}

/// A tensor that must have loops and got none follows what it is computed from, else what uses it, else any.
void follow_neighbours(Draft& draft) {
  std::vector<NodeId> models(draft.size(), -1);
  const auto offer = [&](NodeId node, NodeId model) {
    const auto axes_of = [&](NodeId of) {
      return of < 0 ? -1 : std::ssize(axes_in(draft.roots(draft.wishes[of].loops)));
    };
    if (models[node] != node && axes_of(model) > axes_of(models[node])) models[node] = model;
  };
  NodeId any = -1;
  for (NodeId node = 0; node < draft.size(); ++node) {
    if (draft.wishes[node].has_loops) any = models[node] = node;
    for (const NodeId operand : draft.node(node).operands) offer(node, models[operand]);
  }
  for (NodeId node = draft.size() - 1; node >= 0; --node) {
    for (const NodeId operand : draft.node(node).operands) offer(operand, models[node]);
  }
  for (NodeId node = 0; node < draft.size(); ++node) {
    Wish& wish = draft.wishes[node];
    const Kind kind = draft.node(node).kind;
    if (wish.has_loops || (kind != Kind::Store && kind != Kind::Reduce && wish.cache == nullptr)) continue;
    if (any >= 0) replay(draft, node, models[node] >= 0 ? models[node] : any, 0);
    wish.has_loops = true;
  }
}

/// A loop that one tensor gives to blocks, a cluster or threads runs there for all that have it.
void share_hardware(Draft& draft) {
  std::map<AxisId, Parallel> hardware;
  for (const Wish& wish : draft.wishes) {
    for (const Loop& loop : wish.loops) {
      if (!loop.is_sequential() && loop.parallel != Parallel::Vectorize)
        hardware.emplace(loop.axis, loop.parallel);
    }
  }
  for (NodeId node = 0; node < draft.size(); ++node) {
    for (Loop& loop : draft.wishes[node].loops) {
      const auto given = hardware.find(loop.axis);
      if (given == hardware.end() || loop.parallel != Parallel::Serial) continue;
      const bool must_see_all = given->second == Parallel::Block || draft.node(node).is_scan();
      if (!must_see_all || !draft.is_reduced(node, loop)) loop.parallel = given->second;
    }
  }
}

/// The loops that an `rfactor` left outside its own add up what those fold to.
void total_outer_loops(Draft& draft, NodeId reduction) {
  Nest& loops = draft.wishes[reduction].loops;
  const auto first_step = std::find_if(loops.begin(), loops.end(), [&](const Loop& loop) {
    return draft.schedule.reduces(reduction, loop) && loop.role == Role::Step;
  });
  for (auto loop = loops.begin(); first_step != loops.end() && loop != first_step; ++loop) {
    if (loop->role == Role::Lane) loop->role = Role::Total;
  }
}

}  // namespace

bool is_scheduled_by_hand(const graph::Program& program, std::span<const std::int64_t> symbols) {
  return !program.schedule.empty() && std::ranges::none_of(program.nodes, [&](const graph::Node& node) {
    return graph::evaluate(graph::product(node.shape), symbols) == 0;
  });
}

std::optional<Schedule> schedule_by_hand(const Group& group, const std::vector<ScheduleCommand>& commands,
                                         const graph::Program& source) {
  Draft draft = first_draft(group);
  if (!apply_commands(draft, commands, source)) return std::nullopt;
  check_vectors(draft);
  follow_neighbours(draft);
  share_hardware(draft);
  for (const NodeId reduction : group.nodes_of(Kind::Reduce)) total_outer_loops(draft, reduction);
  place_tensors(draft);
  return std::move(draft.schedule);
}

std::string describe(const std::vector<ScheduleCommand>& commands) {
  return join(commands, "\n", [](const ScheduleCommand& command) {
    return formatted("{} {} [{}] {} {} {} {}", static_cast<int>(command.kind), command.tensor,
                     join(command.numbers, " "), command.other, static_cast<int>(command.parallel),
                     static_cast<int>(command.memory), static_cast<int>(command.inlining));
  });
}

}  // namespace surefuse::schedule
