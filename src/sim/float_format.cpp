#include "sim/float_format.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace surefuse::sim {
namespace {

double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
}

bool rounds_away_from_zero(Rounding rounding, bool negative) {
  return rounding == (negative ? Rounding::Down : Rounding::Up);
}

uint64_t shift_and_round(uint64_t magnitude, int shift, bool negative, Rounding rounding) {
  if (shift <= 0) return magnitude << -shift;
  const uint64_t kept = shift < 64 ? magnitude >> shift : 0;
  const uint64_t dropped = shift <= 64 ? magnitude << (64 - shift) : 1;
  constexpr uint64_t kHalf = uint64_t{1} << 63;
  switch (rounding) {
    case Rounding::Nearest: return kept + ((dropped | (kept & 1)) > kHalf);
    case Rounding::NearestAway: return kept + (dropped >= kHalf);
    default: return kept + (dropped != 0 && rounds_away_from_zero(rounding, negative));
  }
}

}  // namespace

double decode_float(FloatFormat format, uint64_t bits) {
  if (format.fraction_bits == kF64.fraction_bits) return std::bit_cast<double>(bits);
  const uint64_t magnitude = bits & format.nan();
  double value = std::numeric_limits<double>::infinity();
  if (magnitude <= format.largest()) {
    const int field = std::max(static_cast<int>(magnitude >> format.fraction_bits), 1);
    const auto significand = static_cast<int64_t>(magnitude - (field - 1) * format.smallest_normal());
    value = static_cast<double>(significand) * power_of_two(field - format.bias() - format.fraction_bits);
  } else if (!format.has_infinity || magnitude > format.largest() + 1) {
    value = std::numeric_limits<double>::quiet_NaN();
  }
  return std::bit_cast<double>(std::bit_cast<uint64_t>(value) | uint64_t{(bits & format.sign()) != 0} << 63);
}

uint64_t encode_scaled(FloatFormat format, bool negative, uint64_t magnitude, int exponent, Rounding rounding,
                       bool finite) {
  const uint64_t sign = negative ? format.sign() : 0;
  if (magnitude == 0) return sign;
  const int leading = exponent + 63 - std::countl_zero(magnitude);
  const int field = std::max(leading + format.bias(), 1);
  const int last_place = field - format.bias() - format.fraction_bits;
  // The hidden bit, and any carry out of the fraction, add to the exponent field.
  const uint64_t bits = (field - 1) * format.smallest_normal() +
                        shift_and_round(magnitude, last_place - exponent, negative, rounding);
  if (bits <= format.largest()) return sign | bits;
  const bool nearest = rounding == Rounding::Nearest || rounding == Rounding::NearestAway;
  const bool overflows = !finite && (nearest || rounds_away_from_zero(rounding, negative));
  return sign | (format.largest() + overflows);
}

uint64_t encode_float(FloatFormat format, double value, Rounding rounding, bool finite) {
  if (std::isnan(value)) return format.nan();
  const bool negative = std::signbit(value);
  if (std::isinf(value)) return (negative ? format.sign() : 0) | (format.largest() + !finite);
  const uint64_t magnitude = std::bit_cast<uint64_t>(value) & kF64.nan();
  const int field = std::max(static_cast<int>(magnitude >> kF64.fraction_bits), 1);
  return encode_scaled(format, negative, magnitude - (field - 1) * kF64.smallest_normal(),
                       field - kF64.bias() - kF64.fraction_bits, rounding, finite);
}

double sticky_sum(double a, double b) {
  const double sum = a + b;
  if (!std::isfinite(sum)) return sum;
  const double b_part = sum - a;
  const double error = (a - (sum - b_part)) + (b - b_part);
  const auto bits = std::bit_cast<uint64_t>(sum);
  if (error == 0 || (bits & 1) != 0) return sum;
  return std::bit_cast<double>(std::signbit(error) == std::signbit(sum) ? bits + 1 : bits - 1);
}

}  // namespace surefuse::sim
