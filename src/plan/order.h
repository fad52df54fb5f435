// The order in which a reduction adds its elements: a value, fixed before any schedule exists.
#pragma once

#include <bit>
#include <cstdint>
#include <vector>

#include "graph/dtype.h"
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

  /// What else than the class of the length it was chosen by.
  enum class Kind : std::uint8_t { Rows, RaggedRows, Columns, Scan, LookBack };
  Kind kind = Kind::Rows;

  /// If not 0, a block scans this many elements. They start afresh, unless the scan looks back.
  std::int64_t segment = 0;

  bool is_fixed() const { return lanes != 0; }
  auto operator<=>(const Order&) const = default;
};

/// Joins the lanes of an `Order`.
template <class Lane, class Merge>
Lane fold_by_halves(std::vector<Lane> lanes, const Merge& merge) {
  while (lanes.size() > 1) {
    const std::size_t half = std::bit_floor(lanes.size() - 1);
    for (std::size_t i = half; i < lanes.size(); ++i) lanes[i - half] = merge(lanes[i - half], lanes[i]);
    lanes.resize(half);
  }
  return lanes.front();
}

/// Only a reduction over the batch may suit its order to the layout and to the other extents.
enum class Direction : std::uint8_t {
  AlongRows,    // it keeps the batch, or all of it is one row
  OverBatch,    // and over the axis that is fastest in memory
  DownColumns,  // over the batch, and it keeps that axis
};

/// The longest row that is reduced within one cluster, so that the same kernel can go on to use the result.
/// At 16 bits it takes 128 KB of each block's shared memory.
constexpr std::int64_t kLongestRow = 524288;

/// Eight 16-bit elements fill a GPU's widest access, 16 bytes. Sixteen 8-bit ones would take too many
/// registers once widened.
constexpr std::int64_t kWidestVector = 8;

/// From this length on, rounded up to a power of two, a row that vectors do not divide still gets them. A
/// shorter one does better with narrow accesses, since it then stays in registers and its weights stay
/// aligned.
constexpr std::int64_t kShortestRaggedRow = 32768;

/// A scan on a GPU takes tiles of `lanes` pieces in turn, each piece of `chunk` consecutive elements. Within
/// a tile, the sum before a piece is built from those of aligned runs of 1, 2, 4, ... pieces.
constexpr Order kTiledScan{1024, kWidestVector, Order::Kind::Scan};

/// A block takes a segment of `lanes` pieces, each of `chunk` consecutive elements, and adds the totals of
/// the earlier segments.
Order look_back_order(DType dtype);

/// The top of the range of lengths that share an order, and so can share a kernel.
std::int64_t length_class(std::int64_t length);

/// All that the order of a row may depend on, which makes results batch invariant.
struct Row {
  std::int64_t length = 0;
  bool is_ragged = false;  // it is one axis, and vectors do not divide it
  graph::Op op = graph::Op::Sum;
  DType dtype = DType::F32;  // of its elements
};

Order row_order(const Row& row, const Target& target, const MathOptions& math);

/// The order for a reduction that keeps the axis that is fastest in memory, where that must suit every
/// target.
Order column_order(std::int64_t length, std::int64_t columns);

}  // namespace surefuse::plan
