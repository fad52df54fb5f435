// Integer arithmetic on sizes.
#pragma once

#include <bit>
#include <cstdint>
#include <numeric>

#include "surefuse/error.h"

namespace surefuse {

inline std::int64_t floor_quotient(std::int64_t a, std::int64_t b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

/// For a positive divisor.
inline std::int64_t ceil_quotient(std::int64_t a, std::int64_t b) { return a / b + (a % b > 0 ? 1 : 0); }

inline std::int64_t round_up(std::int64_t a, std::int64_t multiple) {
  return ceil_quotient(a, multiple) * multiple;
}

inline bool is_power_of_two(std::int64_t a) { return a > 0 && (a & (a - 1)) == 0; }

inline std::int64_t ceil_power_of_two(std::int64_t a) {
  return a <= 1 ? 1 : static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(a)));
}

/// The greatest power of two, up to `cap`, that divides `a`.
inline std::int64_t power_of_two_factor(std::int64_t a, std::int64_t cap) {
  return std::int64_t{1} << std::countr_zero(static_cast<std::uint64_t>(a | cap));
}

inline std::int64_t checked_add(std::int64_t a, std::int64_t b) {
  std::int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) throw Error("a size does not fit in 64 bits");
  return sum;
}

inline std::int64_t checked_mul(std::int64_t a, std::int64_t b) {
  std::int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) throw Error("a size does not fit in 64 bits");
  return product;
}

/// The least integer has no magnitude for `std::gcd` to take.
inline std::int64_t checked_gcd(std::int64_t a, std::int64_t b) {
  return std::gcd(checked_mul(a, a < 0 ? -1 : 1), checked_mul(b, b < 0 ? -1 : 1));
}

}  // namespace surefuse
