// Where a reduction starts, and so what it is over no elements.
#pragma once

#include <cstdint>
#include <limits>

#include "graph/dtype.h"
#include "graph/ops.h"

namespace surefuse::plan {

inline graph::Literal extreme(DType dtype, bool greatest) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (graph::is_float(dtype)) return graph::Literal::of_real(dtype, greatest ? kInfinity : -kInfinity);
  if (dtype == DType::U8 || dtype == DType::Bool)
    return graph::Literal::of_integer(dtype, greatest ? 255 : 0);
  const std::int64_t largest = std::numeric_limits<std::int64_t>::max() >> (64 - 8 * size_of(dtype));
  return graph::Literal::of_integer(dtype, greatest ? largest : -largest - 1);
}

/// For a reduction or a scan with one result.
inline graph::Literal identity_of(graph::Op reduction, DType dtype) {
  using graph::Op;
  const Op op = reduction == Op::Logcumsumexp ? Op::Maximum : graph::combiner_of(reduction);
  if (op == Op::Maximum || op == Op::Minimum) return extreme(dtype, op == Op::Minimum);
  return graph::Literal::of_real(dtype, op == Op::Mul || op == Op::And ? 1 : 0);
}

}  // namespace surefuse::plan
