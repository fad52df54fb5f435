// A hand-written schedule while its commands are being read, and the steps that complete it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/program.h"
#include "schedule/schedule.h"

namespace surefuse::schedule {

using graph::ScheduleCommand;

constexpr int kAllLoops = -1;

/// What a `compute_at` asks of one tensor.
struct Request {
  const ScheduleCommand* command = nullptr;
  int position = kAllLoops;
  int least = 0;  // strict mode refuses to share fewer loops than this
};

/// What the commands have said about one node.
struct Wish {
  bool is_tensor = false;  // it has loops to transform: it has a name, or is a reduction or a store
  Nest loops;
  bool has_loops = false;   // a command or a `compute_at` has set them
  AxisSet transformed = 0;  // by commands that name this tensor
  bool factored = false;    // by `rfactor`: its `Role::Step` loops belong to the partial tensor
  const ScheduleCommand* cache = nullptr;
  const ScheduleCommand* vectorize = nullptr;
  std::optional<Request> request;
};

struct Draft {
  Schedule schedule;
  std::vector<Wish> wishes;  // by node

  const fuse::Node& node(NodeId id) const { return schedule.group[id]; }
  NodeId size() const { return static_cast<NodeId>(wishes.size()); }
  AxisSet roots(const Loop& loop) const { return schedule.tree[loop.axis].roots; }
  AxisSet roots(const Nest& loops) const;
  bool is_reduced(NodeId id, const Loop& loop) const { return schedule.is_over_reduced_axis(id, loop); }
};

[[noreturn]] void refuse(const ScheduleCommand& command, const std::string& reason);

/// Returns whether any command named a tensor of the group.
bool apply_commands(Draft& draft, const std::vector<ScheduleCommand>& commands, const graph::Program& source);

/// Gives a tensor the loops of `model` wherever it can have them, and its first `shared` ones even over axes
/// that the tensor does not vary along.
void replay(Draft& draft, NodeId tensor, NodeId model, int shared);

/// Turns the wishes into placements.
void place_tensors(Draft& draft);

}  // namespace surefuse::schedule
