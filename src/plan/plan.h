// Decides everything that changes bits, so that no later stage can.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "graph/program.h"
#include "plan/math.h"
#include "plan/order.h"
#include "plan/target.h"

namespace surefuse::plan {

struct Plan {
  /// Holds only live nodes, no fence, and no reduction over fewer than two elements unless it is scheduled by
  /// hand.
  graph::Program program;

  // One entry for each node.
  std::vector<graph::ValueId> origins;  // the node of the source program that it is part of
  std::vector<Accuracy> accuracies;
  std::vector<Direction> directions;
  std::vector<Order> orders;

  /// Fusion may count on cheap launches. Under portable math every target gets the same kernels.
  bool is_for_cpu = false;
};

/// `fastest_axes` has, for each input, its axis with the least stride, or -1.
Plan make_plan(const graph::Program& program, std::span<const std::int64_t> symbols,
               std::span<const int> fastest_axes, const Target& target, const MathOptions& math);

/// What a reduction adds up in. Its elements are converted to that, and its results back.
DType accumulator_dtype(const graph::Node& reduction);

/// How many elements go into each result of a reduction.
graph::Expr reduced_length(const graph::Program& program, const graph::Node& reduction);

}  // namespace surefuse::plan
