// One constructor for each kind of node. They work out and check shapes, and leave out a node that would
// change nothing. They promote no dtypes: their callers, the functions of functions.h, have done that.
#pragma once

#include <span>
#include <vector>

#include "graph/builder.h"
#include "graph/fault.h"

namespace surefuse::graph {

/// A node with its builder, so that compositions read as formulas.
struct Value {
  Builder* builder = nullptr;
  ValueId id = 0;

  DType dtype() const { return (*builder)[id].dtype; }
  const Shape& shape() const { return (*builder)[id].shape; }
  int rank() const { return static_cast<int>(shape().size()); }
};

Value constant(Builder& builder, Literal literal);
/// A constant of the dtype of `model`.
Value constant_like(Value model, double number);
/// A size as a 0-d tensor.
Value size_value(Builder& builder, const Expr& size, DType dtype);
Value iota(Builder& builder, const Expr& extent);

/// Any elementwise operation but the casts and `Require`.
Value elementwise(Op op, const std::vector<Value>& operands);
inline Value unary(Op op, Value x) { return elementwise(op, {x}); }
inline Value binary(Op op, Value a, Value b) { return elementwise(op, {a, b}); }
inline Value binary(Op op, Value a, double b) { return binary(op, a, constant_like(a, b)); }
inline Value binary(Op op, double a, Value b) { return binary(op, constant_like(b, a), b); }

Value require(Value x, Value condition, Fault fault);

/// Between any two dtypes, in as many steps as `Op::Cast` needs.
Value cast(Value x, DType dtype);
Value bitcast(Value x, DType dtype);

Value expand(Value x, const Shape& shape);
Value reshape(Value x, const Shape& shape);
Value permute(Value x, const std::vector<int>& axes);
Value slice(Value x, const std::vector<Expr>& starts, const std::vector<std::int64_t>& steps,
            const Shape& shape);
Value pad(Value x, Value fill, const std::vector<Expr>& before, const std::vector<Expr>& after);
Value cat(const std::vector<Value>& parts, int axis);
Value gather(Value x, const std::vector<Value>& indices);
/// The source, the mask and the indices broadcast to one shape.
Value scatter(Value x, const std::vector<Value>& indices, Value source, Value mask);
Value scatter_along(Value x, int axis, Value index, Value source, Op combiner);
/// The position along an axis, for a result that has `following` more axes.
Value coordinate(Builder& builder, const Expr& extent, int following);
/// The indices of a gather or scatter along one axis: `index` for that, and its own coordinates for the
/// others.
std::vector<Value> indices_along(int axis, Value index, const Shape& shape);
/// The first elements on each axis.
Value corner(Value x, const Shape& shape);

/// Gives `x` new axes of extent 1, the first of which is `axis`.
Value unsqueeze(Value x, int axis, int count = 1);

/// The axes, sorted, may be none: each element is then reduced on its own.
Value reduce(Op op, Value x, const std::vector<int>& axes, bool keep_axes);
/// The results of `Welford`, `ArgMax` or `ArgMin`.
std::vector<Value> reduce_to_several(Op op, Value x, const std::vector<int>& axes, bool keep_axes);
Value scan(Op op, Value x, int axis);
/// The first `count` values and their positions.
std::vector<Value> sort(Value x, int axis, bool descending, const Expr& count);

/// The contracted axes must have been unified.
Value matmul(Value a, Value b, bool allow_tf32);

/// The shape that the values broadcast to, without their last `ignored` axes.
Shape broadcast_shape(std::span<const Value> values, int ignored = 0);

/// The extent of an axis on which `left` and `right` must agree. Two that are written as different symbols or
/// numbers are an error; derived ones, such as `N // 2` and `N - N // 2`, become a requirement.
Expr unify_extents(Builder& builder, const Expr& left, const Expr& right, int axis);

}  // namespace surefuse::graph
