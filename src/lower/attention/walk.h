// What the roles of an attention kernel share: its shared memory, and the walk over tiles and blocks of
// columns.
#pragma once

#include <optional>

#include "lower/tiles/tile_builder.h"
#include "schedule/attention.h"

namespace surefuse::lower {

struct RowTile {
  Expr sequence;
  Expr head;
  Expr group;
  Expr row;  // its first
  Expr segment;
};

/// The blocks of columns that any row of a tile sees. Block n starts at column `origin + n * columns`.
struct Span {
  Expr origin;
  Expr first;
  Expr count;
};

/// A place in a ring.
struct Slot {
  Expr number;
  Expr lap;  // how often it has been used before
};

/// Slots that the producer fills with a tile of each of some operands, and the consumers empty.
struct Ring {
  struct Operand {
    TensorMap map;
    int tiles = 0;  // the shared buffer
    plan::TileLayout layout;
  };
  std::vector<Operand> operands;
  Expr filled_rows;
  int slots = 0;
  // Buffers of mbarriers.
  int full = 0;
  int empty = 0;
};

class Walk : public TileBuilder {
 public:
  Walk(Context& context, const schedule::AttentionParameters& parameters);

  const schedule::AttentionParameters& parameters;
  Ring resident;
  std::vector<Ring> streams;  // one for each of `AttentionParameters::streamed`
  std::vector<int> staged;    // a shared buffer for each of `AttentionParameters::staged`
  int merged_sums = 0;        // shared memory, if segments are merged

  NodeId operand(int position) const { return attention_.operands[position]; }
  Expr blocks() const { return graph::minimum(units(), parameters.blocks); }

  void for_each_tile(const std::function<void(const RowTile&)>& body);
  /// The gradient of a key adds up over the query heads that share it. Any other tile has one head.
  void for_each_head(const RowTile& tile, const std::function<void(const RowTile&)>& body);
  /// The whole warp takes part.
  Span span_of(const RowTile& tile);
  Coordinates point(const RowTile& tile, const std::vector<std::pair<int, Expr>>& coordinates) const;

  Expr lane_in_warp();

  Slot slot_of(const Ring& ring, const Expr& count);
  Value tile_in(const Ring& ring, int operand, const Slot& slot, const Expr& offset = 0);
  /// Moves a counter in a register on, and gives what it was.
  Expr advance(const Registers& counter, const Expr& by);

 private:
  Ring make_ring(const std::vector<int>& operands, int axis, int rows, int slots);
  Expr row_tiles() const;
  Expr matrices() const;
  /// What blocks take turns at: tiles, pairs of them, or their segments.
  Expr units() const;

  const fuse::Node& attention_;
};

}  // namespace surefuse::lower
