// Lets a pass write what replaces a node as formulas, with the constructors of graph/primitives.h.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "graph/functions/formulas.h"
#include "plan/rewriter.h"

namespace surefuse::plan {

class Composition {
 public:
  Composition(Rewriter& out, const graph::Program& source, std::span<const std::int64_t> symbols);

  /// Stands for a value that the rewriter has.
  graph::Value operand(graph::ValueId added);
  graph::Value add(graph::Node node) { return {&builder, builder.add(std::move(node))}; }
  std::int64_t value_of(const graph::Expr& size) const { return graph::evaluate(size, symbols_); }

  /// Hands all nodes over to the rewriter, and returns what these have become.
  std::vector<graph::ValueId> finish(const std::vector<graph::Value>& results);

  graph::Builder builder{""};

 private:
  Rewriter& out_;
  std::span<const std::int64_t> symbols_;
  std::map<graph::ValueId, graph::ValueId> operands_;
};

graph::Shape with_extent(graph::Shape shape, int axis, const graph::Expr& extent);
/// An integer constant of the dtype of `model`.
graph::Value integer_like(graph::Value model, std::int64_t number);
/// `count` elements of an axis, `step` apart from `start` on.
graph::Value part_of(graph::Value x, int axis, const graph::Expr& start, const graph::Expr& count,
                     std::int64_t step = 1);
/// Fills the end of an axis up to `extent`.
graph::Value filled_up(graph::Value x, int axis, const graph::Expr& extent, graph::Value fill);
graph::Value move_axis(graph::Value x, int from, int to);
/// A gather along one axis, by an integer index that is known to be in range. It broadcasts on the others.
graph::Value take(graph::Value x, int axis, graph::Value index);

}  // namespace surefuse::plan
