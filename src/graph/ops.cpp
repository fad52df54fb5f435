#include "graph/ops.h"

#include <iterator>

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
    "expand", "reshape", "permute", "slice", "pad", "cat", "gather", "scatter",
    "sum", "prod", "max", "min", "any", "all", "cumsum",
    "welford", "sum_exp", "argmax", "argmin", "result", "matmul", "operand", "attention"};
// clang-format on
static_assert(std::size(kNames) == static_cast<int>(Op::Attention) + 1);

}  // namespace

std::string_view name_of(Op op) { return kNames[static_cast<int>(op)]; }

}  // namespace surefuse::graph
