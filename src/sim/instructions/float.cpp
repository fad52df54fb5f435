// f32 and f64 arithmetic. An approximate instruction gives the rounded exact value, which is within its
// bound.
#include <cfenv>

#include "sim/instructions/floats.h"
#include "sim/instructions/lanewise.h"
#include "sim/instructions/opcodes.h"

namespace surefuse::sim {
namespace {

template <class Lambda>
void run_rounded(Warp& warp, const Instruction& instruction, Mask lanes) {
  constexpr int kHostModes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  std::fesetround(kHostModes[static_cast<int>(instruction.mode.rounding)]);
  LoopOf<Lambda>::run(warp, instruction, lanes);
  std::fesetround(FE_TONEAREST);
}

/// Where several operands are NaN, a GPU gives a quotient's first, and otherwise the second before the third.
template <class Operation, class T, class... Others>
T evaluated(T a, Others... others) {
  const T result = Operation{}(a, others...);
  if constexpr (std::is_same_v<T, float>) return result;
  return std::is_same_v<Operation, std::divides<>> ? first_nan_or(result, a, others...)
                                                   : first_nan_or(result, others..., a);
}

/// `Operation` is the exact function; this adds the modifiers.
template <class T, class Operation, class... Inputs>
void arithmetic(Decoder& d) {
  const auto modified = [](Mode mode, Inputs... inputs) {
    constexpr T kLeastNormal = std::numeric_limits<T>::min();
    T result = evaluated<Operation>(flushed(mode, inputs)...);
    // A result that became normal only by rounding as a subnormal is flushed too.
    if (mode.flush && std::abs(result) == kLeastNormal &&
        std::abs(static_cast<T>(2 * Operation{}(double{flushed(mode, inputs)}...))) < 2 * kLeastNormal) {
      result = std::copysign(T{0}, result);
    }
    return finished<T>(mode, result);
  };
  const auto plain = [](Inputs... inputs) { return finished<T>(Mode{}, evaluated<Operation>(inputs...)); };
  const Mode mode = d.instruction.mode;
  lanewise(d, plain);
  if (mode.flush || mode.saturate) d.instruction.run = handler_of(modified);
  if (mode.rounding != Rounding::Nearest)
    d.instruction.run = run_rounded<std::remove_const_t<decltype(modified)>>;
}

Type take_type_and_flush(Decoder& d) {
  d.instruction.mode.flush = d.take("ftz");
  return d.take_type();
}

template <class Operation>
void unary(Decoder& d, Operation /*operation*/) {
  with_float(d, take_type_and_flush(d), [&]<class T>(T) { arithmetic<T, Operation, T>(d); });
}

template <class Operation>
void binary(Decoder& d, Operation /*operation*/) {
  with_float(d, take_type_and_flush(d), [&]<class T>(T) { arithmetic<T, Operation, T, T>(d); });
}

template <class Operation>
void decode_basic(Decoder& d) {
  d.take_rounding();
  d.instruction.mode.saturate = d.take("sat");
  binary(d, Operation{});
}

struct FusedMultiplyAdd {
  template <class T>
  T operator()(T a, T b, T c) const {
    return std::fma(a, b, c);
  }
};

void decode_fma(Decoder& d) {
  d.require(d.take_rounding());
  d.instruction.mode.saturate = d.take("sat");
  with_float(d, take_type_and_flush(d), [&]<class T>(T) { arithmetic<T, FusedMultiplyAdd, T, T, T>(d); });
}

void decode_div(Decoder& d) {
  if (d.take("approx")) {
    // The reciprocal of so large a divisor is flushed to zero.
    return binary(d, [](auto a, auto b) {
      return std::abs(b) > 0x1p126 ? a * std::copysign(decltype(b){0}, b) : a / b;
    });
  }
  d.require(d.take("full") || d.take_rounding());
  binary(d, std::divides<>());
}

/// `rcp.approx.ftz.f64` and `rsqrt.approx.ftz.f64` read and write only the upper word.
template <class Operation>
void reciprocal(Decoder& d, bool approximate, Operation operation) {
  if (!approximate || d.peek_type() != Type::F64 || !d.take("ftz")) return unary(d, operation);
  d.take_type();
  d.instruction.mode.flush = true;
  lanewise(d, [](Mode mode, uint64_t bits) {
    constexpr uint64_t kUpperWord = ~low_bits(32);
    const double result = flushed(mode, Operation{}(flushed(mode, from_bits<double>(bits & kUpperWord))));
    return (std::isnan(result) ? kF64.nan() : to_bits(result)) & kUpperWord;
  });
}

void decode_rcp(Decoder& d) {
  const bool approximate = d.take("approx");
  d.require(approximate || d.take_rounding());
  reciprocal(d, approximate, [](auto a) { return 1 / a; });
}

void decode_rsqrt(Decoder& d) {
  d.require(d.take("approx"));
  reciprocal(d, true, [](auto a) { return static_cast<decltype(a)>(1 / std::sqrt(double{a})); });
}

void decode_sqrt(Decoder& d) {
  d.require(d.take("approx") || d.take_rounding());
  unary(d, [](auto a) { return std::sqrt(a); });
}

template <class Operation>
void elementary(Decoder& d, Operation /*operation*/) {
  d.require(d.take("approx") && take_type_and_flush(d) == Type::F32);
  arithmetic<float, Operation, float>(d);
}

void decode_min_or_max(Decoder& d) {
  d.instruction.mode.variant = take_extreme(d);
  with_float(d, take_type_and_flush(d), [&]<class T>(T) {
    lanewise(d, [](Mode mode, T a, T b) {
      const T chosen = extreme(mode.variant, flushed(mode, a), flushed(mode, b));
      if constexpr (std::is_same_v<T, double>) return first_nan_or(chosen, b);
      return finished(mode, chosen);
    });
  });
}

void decode_copysign(Decoder& d) {
  with_float(d, d.take_type(), [&]<class T>(T) {
    lanewise(d, [](T sign, T magnitude) { return std::copysign(magnitude, sign); });
  });
}

void decode_testp(Decoder& d) {
  d.instruction.mode.variant =
      d.take_one({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  with_float(d, d.take_type(), [&]<class T>(T) {
    lanewise(d, [](Mode mode, T a) {
      const bool answers[] = {std::isfinite(a),
                              std::isinf(a),
                              !std::isnan(a),
                              std::isnan(a),
                              std::isnormal(a) || a == 0,
                              std::fpclassify(a) == FP_SUBNORMAL};
      return answers[mode.variant];
    });
  });
}

constexpr Opcode kOpcodes[] = {
    {"add", decode_basic<std::plus<>>},
    {"sub", decode_basic<std::minus<>>},
    {"mul", decode_basic<std::multiplies<>>},
    {"fma", decode_fma},
    {"mad", decode_fma},
    {"div", decode_div},
    {"rcp", decode_rcp},
    {"sqrt", decode_sqrt},
    {"rsqrt", decode_rsqrt},
    {"min", decode_min_or_max},
    {"max", decode_min_or_max},
    {"copysign", decode_copysign},
    {"testp", decode_testp},
    {"neg", [](Decoder& d) { unary(d, std::negate<>()); }},
    {"abs", [](Decoder& d) { unary(d, [](auto a) { return std::abs(a); }); }},
    {"sin", [](Decoder& d) { elementary(d, [](double a) { return static_cast<float>(std::sin(a)); }); }},
    {"cos", [](Decoder& d) { elementary(d, [](double a) { return static_cast<float>(std::cos(a)); }); }},
    {"lg2", [](Decoder& d) { elementary(d, [](double a) { return static_cast<float>(std::log2(a)); }); }},
    {"ex2", [](Decoder& d) { elementary(d, [](double a) { return static_cast<float>(std::exp2(a)); }); }},
    {"tanh", [](Decoder& d) { elementary(d, [](double a) { return static_cast<float>(std::tanh(a)); }); }},
};

}  // namespace

Opcodes float_opcodes() { return kOpcodes; }

}  // namespace surefuse::sim
