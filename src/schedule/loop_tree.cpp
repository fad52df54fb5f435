#include "schedule/loop_tree.h"

#include <algorithm>
#include <map>

namespace surefuse::schedule {
namespace {

using Stages = std::vector<NodeId>;

class TreeBuilder {
 public:
  explicit TreeBuilder(const Schedule& schedule) : schedule_(schedule), consumers_(schedule.consumers()) {}

  /// Fills in the children of a node whose stages share `depth` loops.
  bool add_children(LoopTree& parent, int depth) const {
    const std::map<NodeId, NodeId> leaders = find_leaders(parent.stages, depth);
    const std::optional<std::map<NodeId, int>> turns = take_turns(leaders, depth);
    if (!turns) return false;

    Stages in_turn = parent.stages;
    const auto turn_of = [&](NodeId stage) { return turns->at(leaders.at(stage)); };
    std::stable_sort(in_turn.begin(), in_turn.end(),
                     [&](NodeId a, NodeId b) { return turn_of(a) < turn_of(b); });
    for (const NodeId stage : in_turn) {
      const Nest& loops = schedule_.placements[stage].loops;
      const std::optional<Loop> loop = depth < std::ssize(loops) ? std::optional(loops[depth]) : std::nullopt;
      auto child = std::find_if(parent.children.begin(), parent.children.end(), [&](const LoopTree& other) {
        const bool same_loop = loop && other.loop ? loop->same_as(*other.loop) : !loop && !other.loop;
        return same_loop && turn_of(other.stages.front()) == turn_of(stage);
      });
      if (child == parent.children.end()) child = parent.children.insert(child, {loop});
      child->stages.push_back(stage);
    }
    return std::all_of(parent.children.begin(), parent.children.end(),
                       [&](LoopTree& child) { return !child.loop || add_children(child, depth + 1); });
  }

 private:
  /// For each stage, one of those with which it has to share the next loop.
  std::map<NodeId, NodeId> find_leaders(const Stages& stages, int depth) const {
    std::map<NodeId, NodeId> leaders;
    for (const NodeId stage : stages) leaders[stage] = stage;
    const auto leader_of = [&](NodeId stage) {
      while (leaders[stage] != stage) stage = leaders[stage] = leaders[leaders[stage]];
      return stage;
    };
    for (const NodeId stage : stages) {
      if (schedule_.placements[stage].position <= depth) continue;
      for (const NodeId consumer : consumers_[stage]) leaders[leader_of(consumer)] = leader_of(stage);
    }
    for (const NodeId stage : stages) leaders[stage] = leader_of(stage);
    return leaders;
  }

  /// The earliest turn of each set of stages that share a loop, by its leader; nothing if they wait for each
  /// other in a circle.
  std::optional<std::map<NodeId, int>> take_turns(const std::map<NodeId, NodeId>& leaders, int depth) const {
    std::map<NodeId, int> turns;
    for (const auto& [stage, leader] : leaders) turns[leader] = 0;
    const int count = std::ssize(turns);
    for (bool changed = true; changed;) {
      changed = false;
      for (const auto& [stage, leader] : leaders) {
        if (schedule_.placements[stage].position > depth) continue;
        for (const NodeId consumer : consumers_[stage]) {
          const auto waiting = leaders.find(consumer);
          if (waiting == leaders.end() || turns[waiting->second] > turns[leader]) continue;
          turns[waiting->second] = turns[leader] + 1;
          if (turns[waiting->second] >= count) return std::nullopt;
          changed = true;
        }
      }
    }
    // An update in place comes after every read of what it overwrites.
    for (const auto& [stage, leader] : leaders) {
      if (updates_in_place_ && schedule_.group[stage].kind == fuse::Node::Kind::Store) turns[leader] = count;
    }
    return turns;
  }

  const Schedule& schedule_;
  const std::vector<Stages> consumers_;
  const bool updates_in_place_ =
      std::any_of(schedule_.group.arguments.begin(), schedule_.group.arguments.end(),
                  [](const fuse::Argument& argument) { return argument.aliased; });
};

}  // namespace

std::optional<LoopTree> build_loop_tree(const Schedule& schedule) {
  LoopTree root;
  for (NodeId node = 0; node < std::ssize(schedule.placements); ++node) {
    if (schedule.placements[node].is_stage) root.stages.push_back(node);
  }
  if (!TreeBuilder(schedule).add_children(root, 0)) return std::nullopt;
  return root;
}

}  // namespace surefuse::schedule
