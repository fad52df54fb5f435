// What the floating-point instructions share: flushing, clamping, NaNs, and the two halves of a packed value.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "sim/decode/decoder.h"
#include "sim/float_format.h"

namespace surefuse::sim {

constexpr FloatFormat format_of(Type type) {
  switch (type) {
    case Type::E4M3:
    case Type::E4M3x2: return kE4M3;
    case Type::E5M2:
    case Type::E5M2x2: return kE5M2;
    case Type::F16:
    case Type::F16x2: return kF16;
    case Type::BF16:
    case Type::BF16x2: return kBF16;
    case Type::TF32: return kTF32;
    case Type::F64: return kF64;
    default: return kF32;
  }
}

constexpr bool is_pair(Type type) {
  return type == Type::F16x2 || type == Type::BF16x2 || type == Type::E4M3x2 || type == Type::E5M2x2;
}

// These few are in the loop over lanes, which is vectorized only if they are inlined.

template <class T>
[[gnu::always_inline]] inline T flushed(Mode mode, T value) {
  return mode.flush && std::abs(value) < std::numeric_limits<T>::min() ? std::copysign(T{0}, value) : value;
}

/// To [0, 1], with NaN as 0.
template <class T>
T clamped_to_unit(T value) {
  return value > 0 ? std::min(value, T{1}) : T{0};
}

/// Applies `.ftz` and `.sat` to a result. A GPU has one f32 NaN, but keeps the payload of an f64 one.
template <class T>
[[gnu::always_inline]] inline T finished(Mode mode, T value) {
  value = flushed(mode, value);
  if (mode.saturate) return clamped_to_unit(value);
  if constexpr (std::is_same_v<T, float>) return std::isnan(value) ? from_bits<float>(kF32.nan()) : value;
  return value;
}

inline constexpr uint64_t kQuietBit = kF64.smallest_normal() / 2;

/// The first NaN among the operands, made quiet; or else `result`.
template <class... Operands>
double first_nan_or(double result, Operands... operands) {
  if (!std::isnan(result)) return result;
  for (const double operand : {double{operands}...}) {
    if (std::isnan(operand)) return from_bits<double>(to_bits(operand) | kQuietBit);
  }
  return result;
}

inline double decode_operand(Mode mode, FloatFormat format, uint64_t bits) {
  return decode_float(format, mode.flush ? format.flushed(bits) : bits);
}

inline uint64_t encode_result(Mode mode, FloatFormat format, double value) {
  if (mode.saturate) value = clamped_to_unit(value);
  if (mode.relu && value <= 0) value = 0;
  const uint64_t bits = encode_float(format, value, mode.rounding, mode.finite);
  if (!mode.flush) return bits;
  // A result is flushed if it is subnormal when it is rounded to the full precision, as twice it is.
  const bool is_tiny =
      (encode_float(format, 2 * value, mode.rounding) & format.nan()) < 2 * format.smallest_normal();
  return is_tiny ? bits & format.sign() : bits;
}

/// Applies `operation` to the 16-bit element, or to both, of each operand.
template <class Operation, class... Bits>
uint32_t on_elements(Mode mode, Operation operation, Bits... operands) {
  const FloatFormat format = format_of(mode.type);
  const auto element = [&](int shift) {
    return static_cast<uint32_t>(
               encode_result(mode, format, operation(decode_operand(mode, format, operands >> shift)...)))
           << shift;
  };
  return element(0) | (is_pair(mode.type) ? element(16) : 0);
}

/// The bits of `Mode::variant` for `min` and `max`.
enum Extreme : uint8_t { Maximum = 1, KeepsNan = 2, XorsSigns = 4 };

inline uint8_t take_extreme(Decoder& d) {
  const bool xors_signs = d.take("xorsign") && d.take("abs");
  return (d.opcode() == "max" ? Maximum : 0) | (d.take("NaN") ? KeepsNan : 0) | (xors_signs ? XorsSigns : 0);
}

/// -0 counts as less than +0.
template <class T>
[[gnu::always_inline]] inline T extreme(uint8_t variant, T a, T b) {
  const bool negates = (variant & XorsSigns) && std::signbit(a) != std::signbit(b);
  if (variant & XorsSigns) {
    a = std::abs(a);
    b = std::abs(b);
  }
  T chosen = a;
  if (std::isnan(a) || std::isnan(b)) {
    chosen = variant & KeepsNan ? a + b : std::isnan(a) ? b : a;
  } else if (a == b) {
    chosen = std::signbit(a) == ((variant & Maximum) != 0) ? b : a;
  } else {
    chosen = variant & Maximum ? std::max(a, b) : std::min(a, b);
  }
  return negates ? -chosen : chosen;
}

}  // namespace surefuse::sim
