#include "graph/primitives.h"

#include <algorithm>

#include "graph/limits.h"
#include "support/error.h"

namespace surefuse::graph {
namespace {

std::vector<ValueId> ids_of(std::span<const Value> values) {
  std::vector<ValueId> ids;
  ids.reserve(values.size());
  for (const Value& value : values) ids.push_back(value.id);
  return ids;
}

Value add(Builder& builder, Node node) { return {&builder, builder.add(std::move(node))}; }

/// A node whose first operand is `x`, and whose dtype is that of `x`.
Value derive(Value x, Node node) {
  node.dtype = x.dtype();
  node.operands.insert(node.operands.begin(), x.id);
  return add(*x.builder, std::move(node));
}

Value convert(Op op, Value x, DType dtype) {
  if (x.dtype() == dtype) return x;
  return add(*x.builder, {.op = op, .dtype = dtype, .shape = x.shape(), .operands = {x.id}});
}

/// `min(a, b) + max(a + k, b + k)` is `a + b + k`. So the two sides of a cut add up to the whole again, and
/// the extents in a chain of rolls do not grow.
Expr rejoined(const Expr& sum) {
  const auto part = [](const Term& term, Compound::Kind kind) {
    const Compound* inner =
        term.coefficient == 1 && term.factors.size() == 1 ? term.factors.front().compound.get() : nullptr;
    return inner != nullptr && inner->kind == kind ? inner : nullptr;
  };
  for (const Term& first : sum.terms()) {
    const Compound* least = part(first, Compound::Kind::Min);
    for (const Term& second : sum.terms()) {
      const Compound* most = least != nullptr ? part(second, Compound::Kind::Max) : nullptr;
      if (most == nullptr) continue;
      for (const auto& [a, b] :
           {std::pair(least->left, least->right), std::pair(least->right, least->left)}) {
        if (most->left - a == most->right - b)
          return rejoined(sum - Expr(std::vector{first, second}) + b + most->left);
      }
    }
  }
  return sum;
}

}  // namespace

Value constant(Builder& builder, Literal literal) {
  return add(builder, {.op = Op::Constant, .dtype = literal.dtype, .literal = literal});
}

Value constant_like(Value model, double number) {
  return constant(*model.builder, Literal::of_real(model.dtype(), number));
}

Value size_value(Builder& builder, const Expr& size, DType dtype) {
  if (const auto number = size.constant()) return constant(builder, Literal::of_integer(dtype, *number));
  return cast(add(builder, {.op = Op::Extent, .dtype = DType::I64, .sizes = {size}}), dtype);
}

Value iota(Builder& builder, const Expr& extent) {
  return add(builder, {.op = Op::Iota, .dtype = DType::I64, .shape = {extent}});
}

Expr unify_extents(Builder& builder, const Expr& left, const Expr& right, int axis) {
  if (left == right) return left;
  const auto is_plain = [](const Expr& extent) { return extent.constant() || extent.variable(); };
  if ((is_plain(left) && is_plain(right)) || (left - right).constant()) {
    fail("axis {} is {} on the left and {} on the right", axis, builder.spell(left), builder.spell(right));
  }
  builder.require(left, Requirement::Relation::Equal, right,
                  formatted("two operands must agree on axis {}", axis));
  return is_plain(right) ? right : left;
}

Shape broadcast_shape(std::span<const Value> values, int ignored) {
  const auto rank_of = [&](const Value& value) { return std::max(value.rank() - ignored, 0); };
  int rank = 0;
  for (const Value& value : values) rank = std::max(rank, rank_of(value));
  const Expr one = 1;
  Shape shape(rank, one);
  for (const Value& value : values) {
    int axis = rank - rank_of(value);
    for (const Expr& extent : std::span(value.shape()).first(rank_of(value))) {
      if (extent != one) {
        shape[axis] = shape[axis] == one ? extent : unify_extents(*value.builder, shape[axis], extent, axis);
      }
      ++axis;
    }
  }
  return shape;
}

Value elementwise(Op op, const std::vector<Value>& operands) {
  const DType dtype = is_comparison(op)  ? DType::Bool
                      : op == Op::Philox ? DType::I32
                                         : operands.back().dtype();
  return add(*operands.front().builder,
             {.op = op, .dtype = dtype, .shape = broadcast_shape(operands), .operands = ids_of(operands)});
}

Value require(Value x, Value condition, Fault fault) {
  const std::vector operands{condition, x};
  return add(
      *x.builder,
      {Op::Require, x.dtype(), broadcast_shape(operands), ids_of(operands), {static_cast<int>(fault)}});
}

Value cast(Value x, DType dtype) {
  if (x.dtype() == dtype) return x;
  if (is_narrow_float(x.dtype()) || is_narrow_float(dtype)) x = convert(Op::Cast, x, DType::F32);
  if (dtype == DType::Bool) return binary(Op::NotEqual, x, 0.0);
  if (is_float(x.dtype()) && is_integer(dtype) && size_of(dtype) < 4) x = convert(Op::Cast, x, DType::I32);
  return convert(Op::Cast, x, dtype);
}

Value bitcast(Value x, DType dtype) {
  if (x.dtype() == DType::Bool || dtype == DType::Bool) fail("a bool has no bits to reinterpret");
  if (size_of(x.dtype()) != size_of(dtype)) {
    fail("{} has {} bits, but {} has {}", name_of(x.dtype()), 8 * size_of(x.dtype()), name_of(dtype),
         8 * size_of(dtype));
  }
  return convert(Op::Bitcast, x, dtype);
}

Value expand(Value x, const Shape& shape) {
  if (shape == x.shape()) return x;
  int axis = static_cast<int>(shape.size()) - x.rank();
  if (axis < 0) fail("the shape {} has too few axes", x.builder->spell(shape));
  for (const Expr& extent : x.shape()) {
    if (extent != 1) unify_extents(*x.builder, extent, shape[axis], axis);
    ++axis;
  }
  return derive(x, {.op = Op::Expand, .shape = shape});
}

Value reshape(Value x, const Shape& shape) {
  if (shape == x.shape()) return x;
  check_rank(shape.size());
  x.builder->require(element_count(x.shape()), Requirement::Relation::Equal, element_count(shape),
                     "a reshape must keep the number of elements");
  return derive(x, {.op = Op::Reshape, .shape = shape});
}

Value permute(Value x, const std::vector<int>& axes) {
  if (std::is_sorted(axes.begin(), axes.end())) return x;
  Shape shape;
  for (const int axis : axes) shape.push_back(x.shape()[axis]);
  return derive(x, {.op = Op::Permute, .shape = shape, .axes = axes});
}

Value slice(Value x, const std::vector<Expr>& starts, const std::vector<std::int64_t>& steps,
            const Shape& shape) {
  bool takes_all = shape == x.shape();
  for (int axis = 0; axis < x.rank(); ++axis) {
    takes_all = takes_all && starts[axis] == 0 && steps[axis] == 1;
    const auto start = starts[axis].constant();
    const auto count = shape[axis].constant();
    const auto extent = x.shape()[axis].constant();
    if (start && count && extent) check_slice(*start, steps[axis], *count, *extent);
  }
  return takes_all ? x : derive(x, {.op = Op::Slice, .shape = shape, .sizes = starts, .steps = steps});
}

Value pad(Value x, Value fill, const std::vector<Expr>& before, const std::vector<Expr>& after) {
  const std::vector<Expr> nothing(x.rank());
  if (before == nothing && after == nothing) return x;
  Shape shape = x.shape();
  for (int axis = 0; axis < x.rank(); ++axis) shape[axis] = before[axis] + shape[axis] + after[axis];
  return derive(x, {.op = Op::Pad, .shape = shape, .operands = {fill.id}, .sizes = before});
}

Value cat(const std::vector<Value>& parts, int axis) {
  const Value first = parts.front();
  Shape shape = first.shape();
  shape[axis] = 0;
  for (const Value& part : parts) {
    for (int i = 0; i < first.rank(); ++i) {
      const Expr& extent = part.shape()[i];
      shape[i] = i == axis ? shape[i] + extent : unify_extents(*first.builder, shape[i], extent, i);
    }
    check_complexity(shape[axis]);
  }
  shape[axis] = rejoined(shape[axis]);
  if (parts.size() == 1) return first;
  return add(
      *first.builder,
      {.op = Op::Cat, .dtype = first.dtype(), .shape = shape, .operands = ids_of(parts), .axes = {axis}});
}

Value gather(Value x, const std::vector<Value>& indices) {
  if (indices.empty()) return x;
  return derive(x, {.op = Op::Gather, .shape = broadcast_shape(indices), .operands = ids_of(indices)});
}

Value scatter(Value x, const std::vector<Value>& indices, Value source, Value mask) {
  std::vector<Value> operands{source, mask};
  operands.insert(operands.end(), indices.begin(), indices.end());
  operands.front() = expand(source, broadcast_shape(operands));
  return derive(x, {.op = Op::Scatter, .shape = x.shape(), .operands = ids_of(operands)});
}

Value scatter_along(Value x, int axis, Value index, Value source, Op combiner) {
  return derive(x, {.op = Op::ScatterAlong,
                    .shape = x.shape(),
                    .operands = {source.id, index.id},
                    .axes = {axis, static_cast<int>(combiner)}});
}

Value coordinate(Builder& builder, const Expr& extent, int following) {
  return unsqueeze(iota(builder, extent), 1, following);
}

std::vector<Value> indices_along(int axis, Value index, const Shape& shape) {
  const int rank = static_cast<int>(shape.size());
  std::vector<Value> indices(rank, index);
  for (int other = 0; other < rank; ++other) {
    if (other != axis) indices[other] = coordinate(*index.builder, shape[other], rank - 1 - other);
  }
  return indices;
}

Value corner(Value x, const Shape& shape) {
  return slice(x, Shape(x.rank()), std::vector<std::int64_t>(x.rank(), 1), shape);
}

Value unsqueeze(Value x, int axis, int count) {
  Shape shape = x.shape();
  shape.insert(shape.begin() + axis, count, 1);
  return reshape(x, shape);
}

Value reduce(Op op, Value x, const std::vector<int>& axes, bool keep_axes) {
  if (axes.empty()) return reduce(op, unsqueeze(x, x.rank()), {x.rank()}, false);
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool is_reduced = std::binary_search(axes.begin(), axes.end(), axis);
    if (!is_reduced || keep_axes) shape.push_back(is_reduced ? 1 : x.shape()[axis]);
  }
  return derive(x, {.op = op, .shape = shape, .axes = axes});
}

std::vector<Value> reduce_to_several(Op op, Value x, const std::vector<int>& axes, bool keep_axes) {
  const Value all = reduce(op, x, axes, keep_axes);
  const int count = op == Op::Welford ? 3 : 2;
  std::vector<Value> results;
  for (int i = 0; i < count; ++i) {
    const DType dtype = i == count - 1 ? DType::I64 : x.dtype();
    results.push_back(
        add(*x.builder,
            {.op = Op::Result, .dtype = dtype, .shape = all.shape(), .operands = {all.id}, .axes = {i}}));
  }
  return results;
}

Value scan(Op op, Value x, int axis) { return derive(x, {.op = op, .shape = x.shape(), .axes = {axis}}); }

std::vector<Value> sort(Value x, int axis, bool descending, const Expr& count) {
  Shape shape = x.shape();
  shape[axis] = count;
  const Value both = derive(x, {.op = Op::Sort, .shape = shape, .axes = {axis, descending ? 1 : 0}});
  return {add(*x.builder, {Op::Result, x.dtype(), shape, {both.id}, {0}}),
          add(*x.builder, {Op::Result, DType::I64, shape, {both.id}, {1}})};
}

Value matmul(Value a, Value b, bool allow_tf32) {
  Shape shape = broadcast_shape(std::vector{a, b}, 2);
  if (a.rank() > 1) shape.push_back(a.shape().end()[-2]);
  shape.push_back(b.shape().back());
  const bool is_tf32 = allow_tf32 && a.dtype() == DType::F32;
  return add(*a.builder, {Op::Matmul, DType::F32, std::move(shape), {a.id, b.id}, {is_tf32 ? 1 : 0}});
}

}  // namespace surefuse::graph
