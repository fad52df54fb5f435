// The elementwise operations on f32 and f64.
#include <cmath>
#include <limits>

#include "reference/product.h"
#include "reference/rule.h"
#include "support/error.h"

namespace surefuse::reference {
namespace {

using graph::Op;

template <class W>
W function_value(Op op, W a, W b) {
  switch (op) {
    case Op::Div: return a / b;
    case Op::Sqrt: return std::sqrt(a);
    case Op::Rsqrt: return 1 / std::sqrt(a);
    case Op::Exp: return std::exp(a);
    case Op::Exp2: return std::exp2(a);
    case Op::Expm1: return std::expm1(a);
    case Op::Log: return std::log(a);
    case Op::Log2: return std::log2(a);
    case Op::Log10: return std::log10(a);
    case Op::Log1p: return std::log1p(a);
    case Op::Sin: return std::sin(a);
    case Op::Cos: return std::cos(a);
    case Op::Tan: return std::tan(a);
    case Op::Asin: return std::asin(a);
    case Op::Acos: return std::acos(a);
    case Op::Atan: return std::atan(a);
    case Op::Sinh: return std::sinh(a);
    case Op::Cosh: return std::cosh(a);
    case Op::Tanh: return std::tanh(a);
    case Op::Asinh: return std::asinh(a);
    case Op::Acosh: return std::acosh(a);
    case Op::Atanh: return std::atanh(a);
    case Op::Erf: return std::erf(a);
    case Op::Erfc: return std::erfc(a);
    case Op::Pow: return std::pow(a, b);
    case Op::Atan2: return std::atan2(a, b);
    default: internal_error("'{}' is not an approximated function", graph::name_of(op));
  }
}

/// An operation that IEEE 754 defines to the last bit, which the host then gives.
template <class Real>
class ExactRule final : public Rule {
 public:
  ExactRule(Op op, int arity, DType dtype) : Rule(arity, dtype, dtype), op_(op) {}

 private:
  Cell at(Key first, Key second, Key third) const override {
    const auto a = real_of<Real>(first);
    const auto b = real_of<Real>(second);
    switch (op_) {
      case Op::Neg: return exactly(-a);
      case Op::Abs: return exactly(std::fabs(a));
      case Op::Floor: return exactly(std::floor(a));
      case Op::Ceil: return exactly(std::ceil(a));
      case Op::Trunc: return exactly(std::trunc(a));
      case Op::Round: return exactly(std::nearbyint(a));
      case Op::Sqrt: return exactly(std::sqrt(a));
      case Op::Add: return exactly(a + b);
      case Op::Sub: return exactly(a - b);
      case Op::Mul: return exactly(a * b);
      case Op::Div: return exactly(a / b);
      case Op::Fmod: return exactly(std::fmod(a, b));
      case Op::Fma: return exactly(std::fma(a, b, real_of<Real>(third)));
      case Op::CopySign: return copy_sign(a, b);
      case Op::Maximum:
      case Op::Minimum:
        if (std::isnan(a) || std::isnan(b)) return exactly(a + b);
        return exactly((first < second) == (op_ == Op::Maximum) ? b : a);
      default: internal_error("'{}' is not an exact operation on floats", graph::name_of(op_));
    }
  }

  static Cell copy_sign(Real magnitude, Real sign) {
    Cell cell = exactly(std::copysign(magnitude, sign));
    if (std::isnan(sign)) cell.include(exactly(std::copysign(magnitude, -sign)));  // a NaN has any sign
    return cell;
  }

  Cell between(Cell tried, const Operands& operands) const override {
    if (op_ == Op::Fmod) return remainders(tried, operands[0], operands[1]);
    if (op_ >= Op::Floor && op_ <= Op::Round && tried.low < tried.high) {
      const bool both_zeros = tried.allows_number(kNegativeZero) && tried.allows_number(0);
      tried.ends_only = !both_zeros && real_of<Real>(tried.high) - real_of<Real>(tried.low) == 1;
    }
    return tried;
  }

  /// A remainder is monotonic while the whole quotient stays the same.
  static Cell remainders(Cell tried, const Cell& dividend, const Cell& divisor) {
    if (!dividend.has_number() || !divisor.has_number()) return tried;
    const auto [least, most] = magnitude_range<Real>(dividend);
    const auto [smallest, largest] = magnitude_range<Real>(divisor);
    const Wide<Real> margin = 4 * std::numeric_limits<Wide<Real>>::epsilon();
    if (std::floor(least / (largest * (1 + margin))) == std::floor(most / (smallest * (1 - margin))))
      return tried;
    const auto bound = static_cast<Real>(std::min(most, largest));
    if (dividend.high >= 0) tried.span({0, 0, key_of(bound)});
    if (dividend.low < 0) tried.span({0, key_of(-bound), kNegativeZero});
    return tried;
  }

  Op op_;
};

template <class Real>
class UnroundedProduct final : public Rule {
 public:
  explicit UnroundedProduct(DType dtype) : Rule(2, dtype, dtype) {}

 private:
  Cell at(Key a, Key b, Key /*c*/) const override { return unrounded_product<Real>(a, b); }

  Cell between(Cell tried, const Operands& /*operands*/) const override { return tried; }
};

template <class Real>
class ApproximateRule final : public Rule {
 public:
  ApproximateRule(Op op, int arity, DType dtype, Rounding rounding)
      : Rule(arity, dtype, dtype), op_(op), coarse_(rounding == Rounding::Coarse) {}

 private:
  using W = Wide<Real>;
  using Limits = std::numeric_limits<Real>;

  /// Just under a power of two this is the ulp of the next binade, which keeps the bounds monotonic.
  static W ulp(W magnitude) {
    const Key above =
        key_of(static_cast<Real>(std::min<W>(magnitude * (1 + 16 * W{Limits::epsilon()}), Limits::max())));
    const W binade = real_of<Real>(above >> (Limits::digits - 1) << (Limits::digits - 1));
    return std::max<W>(binade * Limits::epsilon(), Limits::denorm_min());
  }

  Cell around(W value) const {
    Cell cell = exactly(static_cast<Real>(value));
    if (value == 0 || !std::isfinite(value)) return cell;
    const W magnitude = std::fabs(value);
    const W error = std::max<W>(kUlpsOfAFunction * ulp(magnitude), coarse_ ? kCoarseError * magnitude : 0);
    // The hardware's approximations flush a subnormal result to zero.
    const W floor = coarse_ ? Limits::min() : 0;
    const Key least = magnitude - error < floor ? 0 : key_of(static_cast<Real>(magnitude - error));
    const Key most = key_of(static_cast<Real>(magnitude + error));
    return value > 0 ? Cell{cell.ideal, least, most} : Cell{cell.ideal, ~most, ~least};
  }

  Cell at(Key a, Key b, Key /*c*/) const override {
    return around(function_value<W>(op_, real_of<Real>(a), real_of<Real>(b)));
  }

  Cell between(Cell tried, const Operands& operands) const override {
    const Cell& a = operands[0];
    if (op_ == Op::Pow && a.has_number() && a.low < 0 && !operands[1].is_discrete()) {
      return result().anything(tried.ideal);  // a negative base has a power only at whole exponents
    }
    if (op_ != Op::Sin && op_ != Op::Cos && op_ != Op::Tan) return tried;

    const W low = real_of<Real>(a.low);
    const W high = real_of<Real>(a.high);
    const bool is_long = !(high - low < 3);  // a shorter stretch holds one extremum or pole at most
    const auto slope = [&](W x) { return op_ == Op::Cos ? -std::sin(x) : std::cos(x); };
    const bool peak = is_long || (slope(low) >= 0 && slope(high) <= 0);
    const bool trough = is_long || (slope(low) <= 0 && slope(high) >= 0);
    if (op_ == Op::Tan && (peak || trough)) tried.span({0, key_of(-Limits::max()), key_of(Limits::max())});
    if (peak) tried.span(around(1));
    if (trough) tried.span(around(-1));
    return tried;
  }

  Op op_;
  bool coarse_;
};

template <class Real>
std::unique_ptr<Rule> make(Op op, int arity, DType dtype, Rounding rounding) {
  if (rounding == Rounding::Correct) return std::make_unique<ExactRule<Real>>(op, arity, dtype);
  if (rounding == Rounding::Optional) return std::make_unique<UnroundedProduct<Real>>(dtype);
  return std::make_unique<ApproximateRule<Real>>(op, arity, dtype, rounding);
}

}  // namespace

std::unique_ptr<Rule> make_float_rule(Op op, int arity, DType dtype, Rounding rounding) {
  invariant(!graph::is_narrow_float(dtype), "arithmetic is done in f32 or f64");
  return dtype == DType::F32 ? make<float>(op, arity, dtype, rounding)
                             : make<double>(op, arity, dtype, rounding);
}

}  // namespace surefuse::reference
