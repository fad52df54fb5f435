// Where a maximum or a minimum starts, and so what it is over no elements.
#pragma once

#include <cstdint>
#include <limits>

#include "graph/dtype.h"

namespace surefuse::plan {

inline graph::Literal extreme(DType dtype, bool greatest) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (graph::is_float(dtype)) return graph::Literal::of_real(dtype, greatest ? kInfinity : -kInfinity);
  if (dtype == DType::U8 || dtype == DType::Bool)
    return graph::Literal::of_integer(dtype, greatest ? 255 : 0);
  const std::int64_t largest = std::numeric_limits<std::int64_t>::max() >> (64 - 8 * size_of(dtype));
  return graph::Literal::of_integer(dtype, greatest ? largest : -largest - 1);
}

}  // namespace surefuse::plan
