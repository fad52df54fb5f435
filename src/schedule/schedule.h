// A group, with the loops of each value that has any, and how many of them it shares with its consumers.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "schedule/nest.h"

namespace surefuse::schedule {

/// The cache is asked for what a load will need this much further along a logical axis.
struct Lookahead {
  AxisId axis = 0;
  std::int64_t distance = 0;
  NodeId stage = -1;  // the one in whose loops this happens, or any that does the load
};

/// How much shared memory all of a kernel's folds keep to themselves, and several that fold together may
/// need.
constexpr std::int64_t kMostFoldBytes = std::int64_t{15} * 1024;

/// A small share of a CPU thread's stack.
constexpr std::int64_t kMostCpuBufferBytes = std::int64_t{256} * 1024;

struct Placement {
  /// A stage has loops of its own and a buffer for those past `position`. Stores and reductions are stages,
  /// and so are cached values. Any other value is computed where it is used, as far out as its operands
  /// allow.
  bool is_stage = false;
  Nest loops;
  int position = 0;
  Memory memory = Memory::Registers;  // registers become shared memory if other threads read them

  /// For shared memory: where each element goes, over any axes of the tree. By default, in the order of the
  /// loops.
  std::optional<Expr> layout;
  std::int64_t layout_size = 0;

  /// For a square of registers: it is transposed once it is full, and its consumers have the same two loops
  /// the other way round.
  bool is_transposed = false;

  Lookahead lookahead;
  /// For a store on the CPU: if it is large, its whole vectors go past the caches.
  bool may_stream = false;
  /// For a store that accumulates: if not 0, each block has a copy of its destination, of so many elements.
  std::int64_t private_elements = 0;
};

struct Schedule {
  Schedule(Group scheduled, SizeClass sizes);

  Group group;
  AxisTree tree;
  std::vector<Placement> placements;  // by node

  /// How many threads an SM is meant to hold, which tells the GPU's compiler how many registers each may use.
  /// Left to itself it saves registers by issuing one load at a time.
  int resident_threads = 0;

  /// Whether its loops may be in any order, overshoot each other, and share out any axis. Lowering can then
  /// take no shortcut.
  bool has_free_loops = false;

  std::string scheduler;
  std::string parameters;  // that it chose
  std::vector<std::string> declined;

  const SizeClass& sizes() const { return tree.sizes(); }

  /// Gives each store and reduction those of these loops that run over its axes, and inlines all else.
  void follow(const Nest& loops);
  /// Keeps a value in a buffer. It takes the first `position` of these loops, and the later ones that it
  /// varies along.
  void cache(NodeId node, const Nest& loops, int position, Memory memory);

  /// Whether the loop runs over an axis that the node reduces or scans.
  bool is_over_reduced_axis(NodeId node, const Loop& loop) const;
  /// Whether the node is a reduction that folds this loop away. Across blocks it does not: that takes another
  /// kernel.
  bool reduces(NodeId node, const Loop& loop) const;
  /// How many of a reduction's loops lie outside its accumulators.
  int first_reduced_loop(NodeId node) const;

  /// The loops that index a stage's buffer: those past its position that it does not fold away.
  Nest buffered_loops(NodeId node) const;

  /// For each node, the stages that use it, directly or through inlined values.
  std::vector<std::vector<NodeId>> consumers() const;
  /// One step of that: adds what `found` has for the node, or the node if it is a stage, to its operands.
  void pass_on_consumers(NodeId node, std::vector<std::vector<NodeId>>& found) const;

  /// Such as "ceil(M / 16)", "16 unroll" or "reduce N".
  std::string describe(NodeId node, const Loop& loop) const;
};

const char* name_of(Parallel parallel);

}  // namespace surefuse::schedule
