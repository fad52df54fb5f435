// The primitive operations. Everything else is a composition of these.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

namespace surefuse::graph {

/// Operands of an elementwise operation broadcast as in NumPy, and have the dtype of the result unless a
/// comment says otherwise. Narrow floats meet only the casts and what moves or picks elements; bools
/// those, the logic and `Equal`/`NotEqual`. Integers wrap. Only indices and `Require` trap.
enum class Op : std::uint8_t {
  // Sources.
  Input,     // a tensor
  Scalar,    // 0-d, passed by value
  Constant,  // 0-d: `literal`
  Extent,    // 0-d i64: `sizes[0]`
  Iota,      // 1-d i64: 0, 1, 2, ...

  // Elementwise.
  Copy,
  // Its operand, rounded as an output would be. No decision that changes bits looks across it.
  Fence,
  // A narrow float converts only to and from f32, rounding to nearest even and overflowing to infinity (NaN
  // in f8e4m3). A float converts to no integer but i32 and i64: it truncates and saturates, and NaN gives 0.
  Cast,
  Bitcast,  // between dtypes of one size, not bool
  Neg,
  Abs,
  Not,  // bitwise on integers
  Floor,
  Ceil,
  Trunc,
  Round,  // to nearest even
  Sqrt,
  Rsqrt,
  Exp,
  Exp2,
  Expm1,
  Log,
  Log2,
  Log10,
  Log1p,
  Sin,
  Cos,
  Tan,
  Asin,
  Acos,
  Atan,
  Sinh,
  Cosh,
  Tanh,
  Asinh,
  Acosh,
  Atanh,
  Erf,
  Erfc,
  Add,
  Sub,
  Mul,
  Div,   // truncates integers; an integer divided by 0 gives 0
  Fmod,  // has the sign of the dividend; an integer modulo 0 gives 0
  Pow,   // on integers, a negative exponent gives 0 unless the base is 1 or -1
  Atan2,
  CopySign,
  Maximum,  // NaN wins, and +0 is greater than -0
  Minimum,
  And,
  Or,
  Xor,
  ShiftLeft,   // a count that is negative, or the width or more, shifts every bit out
  ShiftRight,  // arithmetic on signed integers
  Equal,       // the comparisons give bool
  NotEqual,
  Less,
  LessEqual,
  Require,  // (bool, x): x, and the `Fault` `axes[0]` where the bool is false
  Where,    // (bool, then, else)
  Fma,      // a * b + c, rounded once
  // (i64 key, i64 counter) -> i32: word `counter % 4` of Philox4x32-10 for the block `counter / 4`, both
  // unsigned.
  Philox,

  // Views.
  Expand,   // broadcasts to the node's shape
  Reshape,  // row-major
  Permute,  // axis i of the result is `axes[i]` of the operand
  Slice,    // element i of axis a is `sizes[a] + steps[a] * i` of the operand; a step may be negative
  Pad,      // (tensor, 0-d fill): `sizes[a]` elements come before the tensor on axis a; negative crops
  Cat,      // along `axes[0]`
  // (tensor, one i64 index tensor for each of its axes): the indices broadcast to the node's shape. One that
  // is negative or too large is an error.
  Gather,

  // (tensor, source, bool mask, one i64 index tensor for each axis of the first): the tensor, with each
  // element of the source whose mask is true at the place that the indices name. These broadcast to the
  // source's shape, and are checked as a gather's. No two elements may go to one place, unless the planner
  // has given it the `axes` of a `ScatterAlong`. A GPU then combines integers atomically.
  Scatter,
  // (tensor, source, i64 index of the source's shape): PyTorch's scatter along `axes[0]`. Each element of the
  // source in turn is combined with its destination by the `Op` `axes[1]`: `Add`, `Mul`, `Maximum`,
  // `Minimum`, or `Copy` to overwrite. A narrow float is combined with an f32 source, and rounded once.
  ScatterAlong,

  // Reductions over `axes`, which are sorted and not empty. The node's shape either drops those axes or keeps
  // them as 1. Operands are f32, f64 or integers, of the result's dtype; bool for `Any` and `All`.
  Sum,  // the planner may give it a wider dtype to add in
  Prod,
  Max,
  Min,
  Any,
  All,
  Cumsum,  // the scans are inclusive, along `axes[0]`, and keep the shape
  Cumprod,
  Cummax,
  Cummin,
  Logcumsumexp,

  // Reductions with several results. Only `Result` nodes use these; the node's own dtype is its operand's.
  Welford,  // mean, sum of squared deviations, i64 count; NaN, 0 and 0 over no elements
  // Made only by the planner: a running maximum m, never below the least finite number, and the sum of exp(x
  // - m).
  SumExp,
  ArgMax,  // value, i64 index in the flattened reduced axes; the first NaN wins, else the first of equals
  ArgMin,
  Result,  // result number `axes[0]` of its operand

  // The f32 product of [..., M, K] and [..., K, N], whose leading axes broadcast. The first may also be [K].
  // Both are f32, bf16 or f16. It means the sum of the widened products; see `allows_tf32`.
  Matmul,
  // Made only by the planner: its operand, on its way into tiles in the `plan::OperandForm` `axes[0]`.
  Operand,
  // Has several results. See graph/attention.h.
  Attention,
  // Has two results: the first elements of a stable sort along `axes[0]`, descending if `axes[1]`, and their
  // i64 positions. NaN is above every number, and the two zeros are equal.
  Sort,

  // The planner turns `Sort` and `ScatterAlong` into these three.

  // One pass over integer keys along the last axis, with several results. See plan/sort_pass.h.
  SortPass,
  // (sorted integers [rows, N], integers [rows, Q]): for each of the second, how many of its row are less.
  Search,
  // (start, then any number of: terms, first, count): combines with the start, in turn, `count` terms along
  // `axes[0]` from `first` on, by the `Op` `axes[1]`. `first` and `count` broadcast to the result.
  SegmentReduce,
};

/// The positions of a `Scatter`'s operands, after the tensor.
constexpr int kScatterSource = 1;
constexpr int kScatterMask = 2;
constexpr int kScatterIndices = 3;

/// A fourth result of `Welford`, which only the planner takes: what rounding took from the mean.
constexpr int kLowPartOfMean = 3;

inline bool is_source(Op op) { return op <= Op::Iota; }
inline bool is_elementwise(Op op) { return op >= Op::Copy && op <= Op::Philox; }
inline bool is_comparison(Op op) { return op >= Op::Equal && op <= Op::LessEqual; }
inline bool is_view(Op op) { return op >= Op::Expand && op <= Op::Gather; }
inline bool is_reduction(Op op) { return op >= Op::Sum && op <= Op::ArgMin; }
inline bool is_scan(Op op) { return op >= Op::Cumsum && op <= Op::Logcumsumexp; }
inline bool has_several_results(Op op) {
  return (op >= Op::Welford && op <= Op::ArgMin) || (op >= Op::Attention && op <= Op::SortPass);
}

/// The elementwise operation with which a reduction or a scan takes in an element, and the reduction that
/// belongs to such an operation. `Logcumsumexp` and the reductions with several results have none.
Op combiner_of(Op reduction);
Op reduction_of(Op combiner);
bool has_combiner(Op reduction);

/// What `scatter` calls the operations that it combines with.
constexpr std::pair<std::string_view, Op> kScatterReductions[] = {
    {"none", Op::Copy}, {"sum", Op::Add}, {"prod", Op::Mul}, {"max", Op::Maximum}, {"min", Op::Minimum}};

/// Whether each element of the result is one of its operands', unchanged.
inline bool only_moves(Op op) { return op == Op::Copy || is_view(op); }

/// Whether the operation is an elementary function, whose last bits depend on the implementation.
inline bool is_elementary(Op op) {
  return (op >= Op::Rsqrt && op <= Op::Erfc) || op == Op::Pow || op == Op::Atan2;
}

/// The name in a `.fuse` file, in snake case: "exp", "less_equal".
std::string_view name_of(Op op);

}  // namespace surefuse::graph
