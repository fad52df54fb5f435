#include "plan/composition.h"

#include <numeric>

namespace surefuse::plan {

using graph::Expr;
using graph::Shape;
using graph::Value;
using graph::ValueId;

Composition::Composition(Rewriter& out, const graph::Program& source, std::span<const std::int64_t> symbols)
    : out_(out), symbols_(symbols) {
  for (const std::string& symbol : source.symbols) builder.symbol(symbol);
}

Value Composition::operand(ValueId added) {
  const Value input = add({graph::Op::Input, out_[added].dtype, out_[added].shape});
  operands_[input.id] = added;
  return input;
}

std::vector<ValueId> Composition::finish(const std::vector<Value>& results) {
  std::vector<ValueId> added(builder.checkpoint().nodes);
  for (ValueId id = 0; id < std::ssize(added); ++id) {
    graph::Node node = builder[id];
    for (ValueId& each : node.operands) each = added[each];
    added[id] = operands_.contains(id) ? operands_.at(id) : out_.add(std::move(node));
  }
  std::vector<ValueId> found;
  found.reserve(results.size());
  for (const Value& result : results) found.push_back(added[result.id]);
  return found;
}

Shape with_extent(Shape shape, int axis, const Expr& extent) {
  shape[axis] = extent;
  return shape;
}

Value integer_like(Value model, std::int64_t number) {
  return constant(*model.builder, graph::Literal::of_integer(model.dtype(), number));
}

Value part_of(Value x, int axis, const Expr& start, const Expr& count, std::int64_t step) {
  std::vector<std::int64_t> steps(x.rank(), 1);
  steps[axis] = step;
  return slice(x, with_extent(Shape(x.rank()), axis, start), steps, with_extent(x.shape(), axis, count));
}

Value filled_up(Value x, int axis, const Expr& extent, Value fill) {
  return pad(x, fill, Shape(x.rank()), with_extent(Shape(x.rank()), axis, extent - x.shape()[axis]));
}

Value move_axis(Value x, int from, int to) {
  std::vector<int> axes(x.rank());
  std::iota(axes.begin(), axes.end(), 0);
  axes.erase(axes.begin() + from);
  axes.insert(axes.begin() + to, from);
  return permute(x, axes);
}

Value take(Value x, int axis, Value index) {
  graph::Node node{
      graph::Op::Gather, x.dtype(), with_extent(x.shape(), axis, index.shape()[axis]), {x.id}, {axis}};
  for (const Value& each : indices_along(axis, cast(index, DType::I64), x.shape()))
    node.operands.push_back(each.id);
  return {x.builder, x.builder->add(std::move(node))};
}

}  // namespace surefuse::plan
