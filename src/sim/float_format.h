// Exact rounding to the floating-point formats that the host lacks, in each of PTX's modes.
#pragma once

#include <cstdint>

namespace surefuse::sim {

enum class Rounding : uint8_t { Nearest, Zero, Down, Up, NearestAway };

struct FloatFormat {
  int exponent_bits;
  int fraction_bits;
  bool has_infinity = true;  ///< Without it, only the largest magnitude is NaN.

  constexpr uint64_t sign() const { return uint64_t{1} << (exponent_bits + fraction_bits); }
  constexpr uint64_t nan() const { return sign() - 1; }
  constexpr uint64_t smallest_normal() const { return uint64_t{1} << fraction_bits; }
  constexpr uint64_t largest() const { return has_infinity ? sign() - smallest_normal() - 1 : nan() - 1; }
  constexpr int bias() const { return (1 << (exponent_bits - 1)) - 1; }

  /// A subnormal becomes a zero of its sign.
  constexpr uint64_t flushed(uint64_t bits) const {
    return (bits & nan()) < smallest_normal() ? bits & sign() : bits;
  }
};

inline constexpr FloatFormat kE4M3{4, 3, false};
inline constexpr FloatFormat kE5M2{5, 2};
inline constexpr FloatFormat kF16{5, 10};
inline constexpr FloatFormat kBF16{8, 7};
inline constexpr FloatFormat kTF32{8, 10};
inline constexpr FloatFormat kF32{8, 23};
inline constexpr FloatFormat kF64{11, 52};

/// The value of the low bits. A NaN keeps only its sign.
double decode_float(FloatFormat format, uint64_t bits);

/// `magnitude * 2^exponent`, rounded. With `finite`, what overflows becomes the largest finite value.
uint64_t encode_scaled(FloatFormat format, bool negative, uint64_t magnitude, int exponent, Rounding rounding,
                       bool finite = false);

/// Every NaN becomes `format.nan()`.
uint64_t encode_float(FloatFormat format, double value, Rounding rounding = Rounding::Nearest,
                      bool finite = false);

/// `a + b` rounded to odd, so that rounding it again to a narrower format is as good as rounding the exact
/// sum.
double sticky_sum(double a, double b);

}  // namespace surefuse::sim
