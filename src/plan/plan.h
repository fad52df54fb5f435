// Decides everything that changes bits, so that no later stage can.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "graph/program.h"
#include "plan/math.h"
#include "plan/order.h"
#include "plan/target.h"

namespace surefuse::plan {

struct Options {
  bool uses_tiles = true;  // else products and attention become their compositions
  /// Whether a reduction may be replaced by others: in two passes, by planes, in segments, or of fewer rows.
  bool restructures_reductions = true;
};

struct Plan {
  /// Holds only live nodes, no fence, and no reduction over fewer than two elements if those are
  /// restructured.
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
               std::span<const int> fastest_axes, const Target& target, const MathOptions& math,
               const Options& options = {});

/// For people and tests to read: one line for each node, with what was decided of it.
std::string to_string(const Plan& plan);
// Parts of such a line. The last two are empty for an exact operation and a free order, or start with a
// space.
std::string to_string(const graph::Literal& literal);
std::string to_string(Accuracy accuracy);
std::string to_string(const Order& order);

/// What a reduction adds up in. Its elements are converted to that, and its results back.
DType accumulator_dtype(const graph::Node& reduction);

/// How many elements go into each result of a reduction.
graph::Expr reduced_length(const graph::Program& program, const graph::Node& reduction);

}  // namespace surefuse::plan
