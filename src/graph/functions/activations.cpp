// Activations, in forms that take few instructions and in which nothing cancels.
#include <numbers>

#include "graph/functions/formulas.h"
#include "graph/functions/promotion.h"
#include "graph/functions/sections.h"

namespace surefuse::graph {
namespace {

/// The function that computes `kFormula` in f32 or f64, and rounds once.
template <Value (*kFormula)(Value, const Call&)>
Argument activation(const Call& call) {
  const Promoted in(call, 1, Domain::Floats);
  return in.round(kFormula(in[0], call));
}

Argument relu(const Call& call) {
  const Promoted in(call, 1, Domain::Numbers);
  return in.round(binary(Op::Maximum, in[0], 0.0));
}

Value sigmoid(Value x, const Call&) { return 1.0 / (1.0 + unary(Op::Exp, -x)); }

Value silu(Value x, const Call&) { return x / (1.0 + unary(Op::Exp, -x)); }

Value gelu(Value x, const Call& call) {
  using std::numbers::sqrt2;
  if (call.word(1, {"none", "tanh"}) == "none") {
    const Value half = x * 0.5;
    return half * unary(Op::Erfc, x * (-sqrt2 / 2));  // 1 + erf(y) cancels for y < 0
  }
  // (1 + tanh(u)) / 2 is 1 / (1 + 2^(-2 u log2(e))), and the factors of the exponent fold into two constants.
  constexpr double kLinear = -2 * std::numbers::log2e * sqrt2 * std::numbers::inv_sqrtpi;
  constexpr double kCubic = 0.044715 * kLinear;
  return x / (1.0 + unary(Op::Exp2, x * (x * x * kCubic + kLinear)));
}

Value softplus(Value x, const Call& call) {
  const bool is_scaled = call[1].number() != 1.0;
  const Value scaled = is_scaled ? x * call.tensor(1, x.dtype()) : x;
  Value smooth = unary(Op::Log1p, unary(Op::Exp, scaled));
  if (is_scaled) smooth = smooth / call.tensor(1, x.dtype());
  return where(call.tensor(2, x.dtype()) < scaled, x, smooth);
}

Value log_sigmoid(Value x, const Call&) {
  const Value excess = unary(Op::Log1p, unary(Op::Exp, -unary(Op::Abs, x)));
  return binary(Op::Minimum, x, 0.0) - excess;
}

Value mish(Value x, const Call&) {
  // tanh(log(1 + e)) is n / (n + 2), where n = e (e + 2). From 22 on it rounds to 1.
  const Value grown = unary(Op::Exp, binary(Op::Minimum, x, 22.0));
  const Value n = grown * (grown + 2.0);
  return x * (n / (n + 2.0));
}

Value leaky_relu(Value x, const Call& call) {
  const Value leak = x * call.tensor(1, x.dtype());
  return where(0.0 < x, x, leak);
}

Value elu(Value x, const Call& call) {
  const Value alpha = call.tensor(1, x.dtype());
  const Value curve = unary(Op::Expm1, x) * alpha;
  return where(0.0 < x, x, curve);
}

}  // namespace

std::vector<Function> activation_functions() {
  return {
      {"relu", "x", relu},
      {"sigmoid", "x", activation<sigmoid>},
      {"silu", "x", activation<silu>},
      {"gelu", "x approximate:none", activation<gelu>},
      {"softplus", "x beta=1 threshold=20", activation<softplus>},
      {"log_sigmoid", "x", activation<log_sigmoid>},
      {"mish", "x", activation<mish>},
      {"leaky_relu", "x slope=0.01", activation<leaky_relu>},
      {"elu", "x alpha=1", activation<elu>},
  };
}

}  // namespace surefuse::graph
