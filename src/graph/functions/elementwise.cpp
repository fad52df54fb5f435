// Arithmetic, comparisons, logic and casts.
#include <algorithm>
#include <array>
#include <limits>

#include "graph/extreme.h"
#include "graph/functions/formulas.h"
#include "graph/functions/promotion.h"
#include "graph/functions/sections.h"
#include "support/error.h"

namespace surefuse::graph {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// The operation on operands of one dtype. Arithmetic on bools is logic.
Value arithmetic(Op op, const std::vector<Value>& operands) {
  if (operands.front().dtype() != DType::Bool) return elementwise(op, operands);
  return elementwise(op == Op::Add || op == Op::Maximum ? Op::Or : Op::And, operands);
}

template <Domain kDomain>
Argument primitive(const Call& call) {
  const Promoted in(call, call.count(), kDomain);
  return in.round(arithmetic(call.op(), in.values()));
}

Argument bitwise(const Call& call) {
  const bool is_shift = call.op() == Op::ShiftLeft || call.op() == Op::ShiftRight;
  const Promoted in(call, call.count(), is_shift ? Domain::Numbers : Domain::Any);
  if (is_float(in.dtype())) fail("it is not defined for floats");
  return in.keep(elementwise(call.op(), in.values()));
}

Argument logical(const Call& call) {
  std::vector<Argument> operands;
  operands.reserve(call.count());
  for (int i = 0; i < call.count(); ++i) {
    operands.emplace_back(Argument::Tensor{call.tensor(i, DType::Bool), is_weak(call[i])});
  }
  const Promoted in(call.builder(), operands, Domain::Any);
  return in.keep(elementwise(call.op(), in.values()));
}

Argument round_to_integer(const Call& call) {
  if (!is_float(natural_dtype(call.numeric(0)))) return call[0];
  return primitive<Domain::Floats>(call);
}

Argument absolute(const Call& call) {
  return natural_dtype(call.numeric(0)) == DType::Bool ? call[0] : primitive<Domain::Any>(call);
}

/// Unlike arithmetic, a comparison rounds a weak operand to the tensor's dtype: `bf16(0.3) == 0.3`.
Promoted comparands(const Call& call) {
  std::array operands{call.numeric(0), call.numeric(1)};
  if (const DType dtype = result_dtype(operands); is_narrow_float(dtype)) {
    for (Argument& operand : operands) {
      const std::optional<double> number = operand.number();
      operand = number ? Argument::real(Literal::of_real(dtype, *number).real())
                       : Argument::Tensor{convert(call.builder(), operand, dtype), is_weak(operand)};
    }
  }
  return {call.builder(), operands, Domain::Any};
}

Value compare(Op op, Value a, Value b) {
  if (a.dtype() != DType::Bool || op == Op::Equal || op == Op::NotEqual) return binary(op, a, b);
  return binary(op == Op::Less ? Op::And : Op::Or, unary(Op::Not, a), b);
}

Argument compare_forward(const Call& call) {
  const Promoted in = comparands(call);
  return in.keep(compare(call.op(), in[0], in[1]));
}

Argument compare_backward(const Call& call) {
  const Promoted in = comparands(call);
  broadcast_shape(in.values());  // so that a mismatch names the sides as they were written
  return in.keep(compare(call.op(), in[1], in[0]));
}

Argument select(const Call& call) {
  if (natural_dtype(call.numeric(0)) != DType::Bool) call.reject(0, "a bool tensor");
  const std::array choices{call.numeric(1), call.numeric(2)};
  const DType dtype = result_dtype(choices);
  const Value result = elementwise(Op::Where, {call.tensor(0), call.tensor(1, dtype), call.tensor(2, dtype)});
  return Argument::Tensor{result, is_weak(call[0]) && is_weak(call[1]) && is_weak(call[2])};
}

/// Whether `rest`, which has the sign of the dividend, is not zero and differs in sign from the divisor.
Value has_wrong_sign(Value rest, Value divisor) {
  const Value signs_differ = elementwise(Op::Xor, {rest < 0.0, divisor < 0.0});
  return binary(Op::And, binary(Op::NotEqual, rest, 0.0), signs_differ);
}

Argument remainder(const Call& call) {
  const Promoted in(call, 2, Domain::Numbers);
  const Value rest = binary(Op::Fmod, in[0], in[1]);
  return in.round(elementwise(Op::Where, {has_wrong_sign(rest, in[1]), rest + in[1], rest}));
}

/// Python's algorithm. `floor(a / b)` would be wrong where the quotient rounds up to an integer.
Value floor_divide_floats(Value a, Value b) {
  const Value rest = binary(Op::Fmod, a, b);
  const Value truncated = (a - rest) / b;
  const Value near = elementwise(Op::Where, {has_wrong_sign(rest, b), truncated - 1.0, truncated});
  const Value below = unary(Op::Floor, near);
  const Value whole = elementwise(Op::Where, {0.5 < near - below, below + 1.0, below});
  const Value quotient = a / b;
  const Value zero = binary(Op::CopySign, 0.0, quotient);
  const Value result = where(binary(Op::Equal, near, 0.0), zero, whole);
  return where(binary(Op::Equal, b, 0.0), quotient, result);
}

Argument floor_divide(const Call& call) {
  const Promoted in(call, 2, Domain::Numbers);
  if (is_float(in.dtype())) return in.round(floor_divide_floats(in[0], in[1]));
  const Value quotient = in[0] / in[1];
  return in.round(quotient - cast(has_wrong_sign(binary(Op::Fmod, in[0], in[1]), in[1]), in.dtype()));
}

Argument trunc_divide(const Call& call) {
  const Promoted in(call, 2, Domain::Numbers);
  const Value quotient = in[0] / in[1];
  return in.round(is_float(in.dtype()) ? unary(Op::Trunc, quotient) : quotient);
}

/// The exponents for which PyTorch does not call `pow`.
std::optional<Value> special_power(Value x, double exponent) {
  if (exponent == 0) return expand(constant_like(x, 1), x.shape());
  if (exponent == 1) return x;
  if (exponent == 2) return x * x;
  if (exponent == 3) return x * x * x;
  if (exponent == 0.5) return unary(Op::Sqrt, x);
  if (exponent == -0.5) return unary(Op::Rsqrt, x);
  if (exponent == -1) return 1.0 / x;
  if (exponent == -2) return 1.0 / (x * x);
  return std::nullopt;
}

Argument power(const Call& call) {
  const bool is_negative = call[1].integer() && call[1].integer() < 0;
  const Promoted in(call, 2, is_negative && is_weak(call[0]) ? Domain::Floats : Domain::Numbers);
  if (is_negative && !is_float(in.dtype())) fail("an integer tensor has no negative powers");
  const std::optional<double> exponent = call[1].number();
  const std::optional<Value> special = exponent ? special_power(in[0], *exponent) : std::nullopt;
  return in.round(special ? *special : binary(Op::Pow, in[0], in[1]));
}

/// A number that lies outside a narrow integer dtype would wrap, and then bound what it should not.
Argument saturated(Builder& builder, const Argument& bound, DType dtype) {
  if (!is_weak(bound) || !is_integer(dtype) || dtype == DType::I64) return bound;
  const std::int64_t least = extreme(dtype, false).integer();
  const std::int64_t greatest = extreme(dtype, true).integer();
  if (const std::optional<std::int64_t> number = bound.integer())
    return Expr(std::clamp(*number, least, greatest));
  const Value raised = binary(Op::Maximum, convert(builder, bound, DType::I64), static_cast<double>(least));
  return Argument::Tensor{binary(Op::Minimum, raised, static_cast<double>(greatest)), true};
}

Argument clamp(const Call& call) {
  if (call[1].is_none() && call[2].is_none()) fail("it needs 'min' or 'max'");
  std::vector<Argument> operands{call.numeric(0)};
  for (const int bound : {1, 2}) {
    if (!call[bound].is_none()) operands.push_back(call.numeric(bound));
  }
  const DType dtype = result_dtype(operands);
  for (Argument& operand : operands) operand = saturated(call.builder(), operand, dtype);
  const Promoted in(call.builder(), operands, Domain::Any);
  const Value raised = call[1].is_none() ? in[0] : arithmetic(Op::Maximum, {in[0], in[1]});
  return in.round(call[2].is_none() ? raised : arithmetic(Op::Minimum, {raised, in.values().back()}));
}

Argument sign(const Call& call) {
  const Promoted in(call, 1, Domain::Any);
  if (in.dtype() == DType::Bool) return call[0];
  const Value positive = cast(0.0 < in[0], in[0].dtype());
  return in.round(positive - cast(in[0] < 0.0, in[0].dtype()));
}

Argument sign_bit(const Call& call) {
  Value x = call.tensor(0);
  if (x.dtype() == DType::Bool) x = cast(x, DType::U8);
  if (is_float(x.dtype())) {
    const int bytes = size_of(x.dtype());
    x = bitcast(x, bytes == 8 ? DType::I64 : bytes == 4 ? DType::I32 : bytes == 2 ? DType::I16 : DType::I8);
  }
  return x < 0.0;
}

Argument is_nan(const Call& call) {
  const Promoted in(call, 1, Domain::Floats);
  return in.keep(binary(Op::NotEqual, in[0], in[0]));
}

template <Op kComparison>
Argument compare_with_infinity(const Call& call) {
  const Promoted in(call, 1, Domain::Floats);
  return in.keep(binary(kComparison, unary(Op::Abs, in[0]), kInfinity));
}

Argument reciprocal(const Call& call) {
  const Promoted in(call, 1, Domain::Floats);
  return in.round(1.0 / in[0]);
}

Argument square(const Call& call) {
  const Promoted in(call, 1, Domain::Numbers);
  return in.round(in[0] * in[0]);
}

/// Measured from the nearer end, so that both ends are exact.
Argument lerp(const Call& call) {
  const Promoted in(call, 3, Domain::Floats);
  const Value span = in[1] - in[0];
  const Value from_start = in[0] + in[2] * span;
  const Value from_end = in[1] - span * (1.0 - in[2]);
  return in.round(where(unary(Op::Abs, in[2]) < 0.5, from_start, from_end));
}

Argument philox(const Call& call) {
  for (const int i : {0, 1}) {
    if (!is_integer(natural_dtype(call.numeric(i)))) call.reject(i, "an integer");
  }
  return elementwise(Op::Philox, {call.tensor(0, DType::I64), call.tensor(1, DType::I64)});
}

Argument require_condition(const Call& call) {
  if (natural_dtype(call.numeric(1)) != DType::Bool) call.reject(1, "a bool tensor");
  const std::string_view word = call.word(2, {"index", "divisor", "class", "probability", "value"});
  const auto* name = std::ranges::find(kFaultNames, word, &FaultName::word);
  const Value x = call.tensor(0);
  return require(x, call.tensor(1), static_cast<Fault>(name - kFaultNames.begin() + 1));
}

Argument cast_by_name(const Call& call) { return call.tensor(0, *find_dtype(call.name())); }

}  // namespace

std::vector<Function> elementwise_functions() {
  std::vector<Function> table{
      {"copy", "x", [](const Call& call) -> Argument { return unary(Op::Copy, call.tensor(0)); }},
      {"fence", "x", [](const Call& call) -> Argument { return unary(Op::Fence, call.tensor(0)); }},
      {"require", "x condition fault:value", require_condition},
      {"cast", "x dtype:", [](const Call& call) -> Argument { return call.tensor(0, call.dtype(1)); }},
      {"bitcast",
       "x dtype:", [](const Call& call) -> Argument { return bitcast(call.tensor(0), call.dtype(1)); }},
      {"greater", "a b", compare_backward, Op::Less},
      {"greater_equal", "a b", compare_backward, Op::LessEqual},
      {"logical_not", "x", logical, Op::Not},
      {"logical_and", "a b", logical, Op::And},
      {"logical_or", "a b", logical, Op::Or},
      {"logical_xor", "a b", logical, Op::Xor},
      {"where", "condition a b", select},
      {"floor_divide", "a b", floor_divide},
      {"trunc_divide", "a b", trunc_divide},
      {"remainder", "a b", remainder},
      {"pow", "a b", power},
      {"clamp", "x min=None max=None", clamp},
      {"sign", "x", sign},
      {"signbit", "x", sign_bit},
      {"isnan", "x", is_nan},
      {"isinf", "x", compare_with_infinity<Op::Equal>},
      {"isfinite", "x", compare_with_infinity<Op::Less>},
      {"reciprocal", "x", reciprocal},
      {"square", "x", square},
      {"lerp", "a b weight", lerp},
      {"philox", "key counter", philox},
  };
  const auto add = [&](std::string_view signature, Function::Body body, std::initializer_list<Op> ops) {
    for (const Op op : ops) table.emplace_back(name_of(op), signature, body, op);
  };
  add("x", primitive<Domain::Numbers>, {Op::Neg});
  add("x", absolute, {Op::Abs});
  add("x", bitwise, {Op::Not});
  add("x", round_to_integer, {Op::Floor, Op::Ceil, Op::Trunc, Op::Round});
  for (int op = static_cast<int>(Op::Sqrt); op <= static_cast<int>(Op::Erfc); ++op) {
    add("x", primitive<Domain::Floats>, {static_cast<Op>(op)});
  }
  add("a b", primitive<Domain::Any>, {Op::Add, Op::Mul, Op::Maximum, Op::Minimum});
  add("a b", primitive<Domain::Numbers>, {Op::Sub, Op::Fmod});
  add("a b", primitive<Domain::Floats>, {Op::Div, Op::Atan2, Op::CopySign});
  add("a b", bitwise, {Op::And, Op::Or, Op::Xor, Op::ShiftLeft, Op::ShiftRight});
  add("a b", compare_forward, {Op::Equal, Op::NotEqual, Op::Less, Op::LessEqual});
  add("a b c", primitive<Domain::Floats>, {Op::Fma});
  for (int dtype = 0; dtype < kDTypeCount; ++dtype) {
    table.emplace_back(name_of(static_cast<DType>(dtype)), "x", cast_by_name);
  }
  return table;
}

}  // namespace surefuse::graph
