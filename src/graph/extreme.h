// A dtype's limits, and where a reduction starts: what it is over no elements.
#pragma once

#include <cstdint>
#include <limits>

#include "graph/dtype.h"
#include "graph/ops.h"

namespace surefuse::graph {

inline Literal extreme(DType dtype, bool greatest) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (is_float(dtype)) return Literal::of_real(dtype, greatest ? kInfinity : -kInfinity);
  if (dtype == DType::U8 || dtype == DType::Bool) return Literal::of_integer(dtype, greatest ? 255 : 0);
  const std::int64_t largest = std::numeric_limits<std::int64_t>::max() >> (64 - 8 * size_of(dtype));
  return Literal::of_integer(dtype, greatest ? largest : -largest - 1);
}

/// For a reduction or a scan with one result.
inline Literal identity_of(Op reduction, DType dtype) {
  const Op op = reduction == Op::Logcumsumexp ? Op::Maximum : combiner_of(reduction);
  if (op == Op::Maximum || op == Op::Minimum) return extreme(dtype, op == Op::Minimum);
  return Literal::of_real(dtype, op == Op::Mul || op == Op::And ? 1 : 0);
}

}  // namespace surefuse::graph
