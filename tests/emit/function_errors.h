// How far a computed function lies from the C library's value at a higher precision.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "graph/ops.h"
#include "plan/math.h"

namespace surefuse::test {

struct UnaryFunction {
  graph::Op op;
  double (*for_f32)(double);
  long double (*for_f64)(long double);
};

template <class Wide>
Wide reciprocal_root(Wide x) {
  return 1 / std::sqrt(x);
}

// clang-format off
constexpr UnaryFunction kUnaryFunctions[] = {
    {graph::Op::Sqrt, sqrt, sqrtl},    {graph::Op::Rsqrt, reciprocal_root, reciprocal_root},
    {graph::Op::Exp, exp, expl},       {graph::Op::Exp2, exp2, exp2l},    {graph::Op::Expm1, expm1, expm1l},
    {graph::Op::Log, log, logl},       {graph::Op::Log2, log2, log2l},    {graph::Op::Log10, log10, log10l},
    {graph::Op::Log1p, log1p, log1pl}, {graph::Op::Erf, erf, erfl},       {graph::Op::Erfc, erfc, erfcl},
    {graph::Op::Sin, sin, sinl},       {graph::Op::Cos, cos, cosl},       {graph::Op::Tan, tan, tanl},
    {graph::Op::Asin, asin, asinl},    {graph::Op::Acos, acos, acosl},    {graph::Op::Atan, atan, atanl},
    {graph::Op::Sinh, sinh, sinhl},    {graph::Op::Cosh, cosh, coshl},    {graph::Op::Tanh, tanh, tanhl},
    {graph::Op::Asinh, asinh, asinhl}, {graph::Op::Acosh, acosh, acoshl}, {graph::Op::Atanh, atanh, atanhl}};
// clang-format on

constexpr plan::Accuracy kAccuracies[] = {plan::Accuracy::Portable, plan::Accuracy::Full,
                                          plan::Accuracy::Coarse};

/// The most that `function_error` may be.
inline double error_bound(plan::Accuracy accuracy) {
  return accuracy == plan::Accuracy::Portable ? 2 : accuracy == plan::Accuracy::Full ? 4 : 1;
}

/// In last places of `exact`, or for `Coarse` in relative units of 2^-16; both stop shrinking at the least
/// normal number. A wrong sign, even of zero, and a NaN or an infinity that is missed are infinitely wrong.
template <class Real, class Wide>
double function_error(Real got, Wide exact, plan::Accuracy accuracy) {
  using Limits = std::numeric_limits<Real>;
  if (std::isnan(got) || std::isnan(exact)) return std::isnan(got) && std::isnan(exact) ? 0 : HUGE_VAL;
  if (std::signbit(got) != std::signbit(exact)) return HUGE_VAL;
  if (std::isinf(exact) || exact == 0) return got == exact ? 0 : HUGE_VAL;

  // An overflow counts as the number that would follow the greatest.
  const Wide overflow = std::ldexp(Wide{1}, Limits::max_exponent);
  const Wide distance =
      std::fabs(std::min<Wide>(std::fabs(got), overflow) - std::min(std::fabs(exact), overflow));
  const Wide size = std::clamp<Wide>(std::fabs(exact), Limits::min(), Limits::max());
  if (accuracy == plan::Accuracy::Coarse) return distance / size * 0x1p16;
  return distance / std::ldexp(Wide{Limits::epsilon()}, std::ilogb(size));
}

}  // namespace surefuse::test
