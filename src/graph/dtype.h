// What the compiler knows about dtypes, and how one value of each is encoded.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "surefuse/dtype.h"

namespace surefuse::graph {

constexpr int kDTypeCount = static_cast<int>(DType::F8E5M2) + 1;

std::optional<DType> find_dtype(std::string_view name);

inline bool is_float(DType dtype) { return dtype >= DType::F16; }
inline bool is_integer(DType dtype) { return dtype != DType::Bool && !is_float(dtype); }

/// A float of fewer than 32 bits. These are stored and moved, but arithmetic on them is done in f32.
inline bool is_narrow_float(DType dtype) { return is_float(dtype) && size_of(dtype) < 4; }

/// One value, as the bytes that a tensor of its dtype would hold. Unused high bits are zero.
struct Literal {
  DType dtype = DType::F32;
  std::uint64_t bits = 0;

  /// Converts as `Op::Cast` does, by way of f32 for a narrow float.
  static Literal of_real(DType dtype, double value);
  static Literal of_integer(DType dtype, std::int64_t value);

  double real() const;
  std::int64_t integer() const;

  bool operator==(const Literal&) const = default;
};

}  // namespace surefuse::graph
