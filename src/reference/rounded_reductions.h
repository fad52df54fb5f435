// Sums, products and moments of floats, whose results depend on an order that the reference does not know.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "reference/cells.h"
#include "reference/latitude.h"
#include "support/layout.h"

namespace surefuse::reference {

/// The elements that one result reduces.
struct Row {
  const Cells& cells;
  const Extents& shape;
  const Extents& strides;
  std::int64_t origin = 0;
  std::int64_t size = 0;

  /// Calls `visit(cell, its position in the tensor)` for each, in row-major order.
  template <class Visit>
  void for_each(const Visit& visit) const {
    if (size == 0) return;  // its other axes may still be long
    for_each_offset(
        shape, strides, [&](std::int64_t position) { visit(cells.at(position), position); }, origin);
  }
};

template <class Real>
struct RoundedReductions {
  static Cell sum(const Row& row, const Latitude& latitude);
  static Cell sum(std::span<const Cell> terms, const Latitude& latitude);
  /// Only the ideal value of the `sum` of these products.
  static Real ideal_dot(std::span<const Real> a, std::span<const Real> b);
  static void cumulative_sum(const Row& row, const Latitude& latitude, Cells& result);
  static Cell product(const Row& row);
  static Cell product(std::span<const Cell> factors);
  static void cumulative_product(const Row& row, Cells& result);
  static void cumulative_log_sum(const Row& row, Cells& result);
  /// The mean, and the sum of squared deviations.
  static std::array<Cell, 2> moments(const Row& row, const Latitude& latitude);
};

}  // namespace surefuse::reference
