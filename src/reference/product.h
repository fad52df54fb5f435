// The allowed values of one product, inline, since a contraction needs very many.
#pragma once

#include <cmath>

#include "reference/cell.h"

namespace surefuse::reference {

/// A product that may reach a sum unrounded. Its two neighbours then bound whatever the sum makes of it.
template <class Real>
Cell unrounded_product(Key first, Key second) {
  const auto a = real_of<Real>(first);
  const auto b = real_of<Real>(second);
  const Real rounded = a * b;
  Cell cell = exactly(rounded);
  Wide<Real> lost = Wide<Real>{a} * b - rounded;                        // NaN if an operand is not finite
  if (sizeof(Real) == 8 && lost == 0) lost = std::fma(a, b, -rounded);  // a long double does not hold it all
  cell.low -= lost < 0;
  cell.high += lost > 0;
  return cell;
}

}  // namespace surefuse::reference
