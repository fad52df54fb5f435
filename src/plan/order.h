// The order in which a reduction adds its elements: a value, fixed before any schedule exists.
#pragma once

#include <cstdint>

#include "graph/ops.h"
#include "plan/math.h"
#include "plan/target.h"

namespace surefuse::plan {

/// The reduced axes are flattened and cut into chunks. Within a chunk, element i goes to lane i mod `lanes`,
/// and each lane takes its elements in turn. The lanes then fold by halving (j with j + half), padded with
/// the identity. The chunks' results are reduced in the same way, as one chunk.
struct Order {
  std::int64_t lanes = 0;  // a power of two; 0 leaves the order to the schedule
  std::int64_t chunk = 0;  // a multiple of `lanes`; 0 for a single chunk

  bool is_fixed() const { return lanes != 0; }
  auto operator<=>(const Order&) const = default;
};

/// The longest row that is reduced within one cluster, so that the same kernel can go on to use the result.
/// At 16 bits it takes 128 KB of each block's shared memory.
constexpr std::int64_t kLongestRow = 524288;

/// The top of the range of lengths that share an order, and so can share a kernel.
std::int64_t length_class(std::int64_t length);

/// The order for rows of this length. It depends on nothing else, which makes results batch invariant.
Order row_order(std::int64_t length, graph::Op op, const Target& target, const MathOptions& math);

}  // namespace surefuse::plan
