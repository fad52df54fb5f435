#include "graph/ops.h"

#include <algorithm>
#include <iterator>

#include "support/error.h"

namespace surefuse::graph {
namespace {

// clang-format off
constexpr std::string_view kNames[] = {
    "input", "scalar", "constant", "extent", "iota",
    "copy", "fence", "cast", "bitcast", "neg", "abs", "not", "floor", "ceil", "trunc", "round", "sqrt", "rsqrt",
    "exp", "exp2", "expm1", "log", "log2", "log10", "log1p",
    "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh",
    "erf", "erfc",
    "add", "sub", "mul", "div", "fmod", "pow", "atan2", "copysign", "maximum", "minimum",
    "and", "or", "xor", "shift_left", "shift_right",
    "equal", "not_equal", "less", "less_equal", "require", "where", "fma", "philox",
    "expand", "reshape", "permute", "slice", "pad", "cat", "gather", "scatter", "scatter_along",
    "sum", "prod", "max", "min", "any", "all", "cumsum", "cumprod", "cummax", "cummin", "logcumsumexp",
    "welford", "sum_exp", "argmax", "argmin", "result", "matmul", "operand", "attention",
    "sort", "sort_pass", "search", "segment_reduce"};
// clang-format on
static_assert(std::size(kNames) == static_cast<int>(Op::SegmentReduce) + 1);

constexpr std::pair<Op, Op> kCombiners[] = {
    {Op::Sum, Op::Add},    {Op::Prod, Op::Mul},    {Op::Max, Op::Maximum},    {Op::Min, Op::Minimum},
    {Op::Cumsum, Op::Add}, {Op::Cumprod, Op::Mul}, {Op::Cummax, Op::Maximum}, {Op::Cummin, Op::Minimum},
    {Op::Any, Op::Or},     {Op::All, Op::And}};

}  // namespace

std::string_view name_of(Op op) { return kNames[static_cast<int>(op)]; }

bool has_combiner(Op reduction) {
  return std::ranges::count(kCombiners, reduction, &std::pair<Op, Op>::first) > 0;
}

Op combiner_of(Op reduction) {
  for (const auto& [each, combiner] : kCombiners) {
    if (each == reduction) return combiner;
  }
  internal_error("{} takes more than one operation", name_of(reduction));
}

Op reduction_of(Op combiner) {
  for (const auto& [reduction, each] : kCombiners) {
    if (each == combiner) return reduction;
  }
  internal_error("no reduction combines with {}", name_of(combiner));
}

}  // namespace surefuse::graph
