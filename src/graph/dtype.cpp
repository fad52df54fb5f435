#include "graph/dtype.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

namespace surefuse {
namespace {

struct DTypeInfo {
  std::string_view name;
  int bytes;
  int fraction_bits = 0;  // of a narrow float
};

constexpr std::array<DTypeInfo, graph::kDTypeCount> kDTypes{{{"bool", 1},
                                                             {"u8", 1},
                                                             {"i8", 1},
                                                             {"i16", 2},
                                                             {"i32", 4},
                                                             {"i64", 8},
                                                             {"f16", 2, 10},
                                                             {"bf16", 2, 7},
                                                             {"f32", 4},
                                                             {"f64", 8},
                                                             {"f8e4m3", 1, 3},
                                                             {"f8e5m2", 1, 2}}};

/// The fields of a narrow float. f8e4m3 has no infinity, and only its last code is a NaN.
struct NarrowFormat {
  explicit NarrowFormat(DType dtype)
      : fraction_bits(kDTypes[static_cast<int>(dtype)].fraction_bits),
        sign(std::uint64_t{1} << (8 * size_of(dtype) - 1)),
        least_exponent(2 - static_cast<int>(sign >> fraction_bits) / 2),
        overflow(dtype == DType::F8E4M3 ? sign - 1 : sign - (1U << fraction_bits)) {}

  std::uint64_t encode(float value) const {
    if (std::isnan(value)) return sign - 1;
    const std::uint64_t negative = std::signbit(value) ? sign : 0;
    if (std::isinf(value)) return negative | overflow;
    if (value == 0) return negative;
    const int exponent = std::max(std::ilogb(value), least_exponent);
    const double steps = std::nearbyint(std::ldexp(std::fabs(double{value}), fraction_bits - exponent));
    const std::uint64_t code =
        (static_cast<std::uint64_t>(exponent - least_exponent) << fraction_bits) + static_cast<int>(steps);
    return negative | std::min(code, overflow);
  }

  double decode(std::uint64_t bits) const {
    const std::uint64_t code = bits & (sign - 1);
    if (code == sign - 1 || code > overflow) return std::numeric_limits<double>::quiet_NaN();
    const int binade = std::max(static_cast<int>(code >> fraction_bits) - 1, 0);
    const auto steps = static_cast<double>(code - (static_cast<std::uint64_t>(binade) << fraction_bits));
    const double magnitude = code == overflow ? std::numeric_limits<double>::infinity()
                                              : std::ldexp(steps, least_exponent + binade - fraction_bits);
    return (bits & sign) != 0 ? -magnitude : magnitude;
  }

  int fraction_bits;
  std::uint64_t sign;
  int least_exponent;
  std::uint64_t overflow;  // the first code past the finite ones
};

template <class Integer>
Integer saturate(double value) {
  using Limits = std::numeric_limits<Integer>;
  if (std::isnan(value)) return 0;
  if (value <= static_cast<double>(Limits::min())) return Limits::min();
  if (value >= static_cast<double>(Limits::max())) return Limits::max();
  return static_cast<Integer>(value);
}

}  // namespace

std::string_view name_of(DType dtype) { return kDTypes[static_cast<int>(dtype)].name; }

int size_of(DType dtype) { return kDTypes[static_cast<int>(dtype)].bytes; }

namespace graph {

std::optional<DType> find_dtype(std::string_view name) {
  for (int i = 0; i < kDTypeCount; ++i) {
    if (kDTypes[i].name == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

Literal Literal::of_real(DType dtype, double value) {
  if (dtype == DType::F64) return {dtype, std::bit_cast<std::uint64_t>(value)};
  if (dtype == DType::F32) return {dtype, std::bit_cast<std::uint32_t>(static_cast<float>(value))};
  if (is_float(dtype)) return {dtype, NarrowFormat(dtype).encode(static_cast<float>(value))};
  if (dtype == DType::Bool) return {dtype, value != 0};
  if (dtype == DType::I64) return of_integer(dtype, saturate<std::int64_t>(value));
  return of_integer(dtype, saturate<std::int32_t>(value));
}

Literal Literal::of_integer(DType dtype, std::int64_t value) {
  if (dtype == DType::F64) return of_real(dtype, static_cast<double>(value));
  if (is_float(dtype)) return of_real(dtype, static_cast<float>(value));
  if (dtype == DType::Bool) return {dtype, value != 0};
  return {dtype, static_cast<std::uint64_t>(value) & (~std::uint64_t{0} >> (64 - 8 * size_of(dtype)))};
}

double Literal::real() const {
  if (dtype == DType::F64) return std::bit_cast<double>(bits);
  if (dtype == DType::F32) return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
  if (is_float(dtype)) return NarrowFormat(dtype).decode(bits);
  return static_cast<double>(integer());
}

std::int64_t Literal::integer() const {
  if (is_float(dtype)) return saturate<std::int64_t>(real());
  if (dtype == DType::Bool || dtype == DType::U8) return static_cast<std::int64_t>(bits);
  const int unused = 64 - 8 * size_of(dtype);
  return static_cast<std::int64_t>(bits << unused) >> unused;
}

}  // namespace graph
}  // namespace surefuse
