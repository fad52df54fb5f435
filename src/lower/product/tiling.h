// What the roles of a product's kernel share: its shared memory, and the walk over tiles and along K.
#pragma once

#include <functional>
#include <vector>

#include "lower/tiles/tile_builder.h"
#include "schedule/product/parameters.h"

namespace surefuse::lower {

/// One tile of the result.
struct Tile {
  Expr turn;  // how many this block has had before it
  Expr batch;
  Expr row;  // its first
  Expr column;
  // The copy engine is slow outside a matrix, so a tile at the edge moves back inside. It leaves so many rows
  // and columns to the tile before it.
  Expr repeated_rows;
  Expr repeated_columns;
};

/// One slot's worth of a tile's terms.
struct Step {
  Expr number;  // within the tile
  Expr count;   // how many this block has had before it
  Expr slot;
  Expr lap;  // how often the slot has been used before
};

class Tiling : public TileBuilder {
 public:
  /// Declares the kernel's parameters and shared memory.
  Tiling(Context& context, const schedule::ProductSchedule& product);

  const schedule::ProductStructure& structure;
  const schedule::ProductParameters& parameters;

  // Buffers of mbarriers. A slot is full once its tiles have landed, and empty once they have been
  // multiplied.
  int full = 0;
  int empty = 0;
  // The same two for the staged results.
  int staged_full = 0;
  int staged_empty = 0;
  std::vector<int> staged;  // for each product

  /// The shared buffer with an operand's tiles, and where that of a slot starts.
  int tiles_of(const schedule::ProductOperand& operand) const;
  Expr slot_start(const Step& step) const { return step.slot * slot_elements_; }

  Expr blocks() const;
  /// A cluster's count as one.
  Expr tiles() const;
  /// How many of a tile's rows are filled. A shorter matrix leaves the others undefined.
  Expr filled_rows() const;
  Expr steps() const { return count_along(fuse::kDepthAxis, parameters.depth); }

  Tile tile_at(const Expr& turn);
  Step step_at(const Tile& tile, const Expr& number);
  /// How many tiles this block has.
  Expr turns();
  void for_each_tile(const std::function<void(const Tile&)>& body);

  Coordinates point(const Expr& batch, const std::vector<std::pair<int, Expr>>& coordinates) const;

  /// An element of a tile, in range only if the tile is the one that stores it.
  Coordinates point_in(const Tile& tile, const Expr& row, const Expr& column) const;

  /// Runs `body` at `count` points, unrolled, after issuing all the loads that it will need for `roots`.
  void with_loads_first(std::int64_t count, const std::vector<NodeId>& roots,
                        const std::function<Coordinates(const Expr&)>& point_at,
                        const std::function<void(const Expr&, const Coordinates&, Values&)>& body);

 private:
  Expr count_along(int axis, std::int64_t size) const;
  /// Where a tile starts along the operand's axis, and how far that is before `origin`.
  std::pair<Expr, Expr> moved_inside(const schedule::ProductOperand& operand, const Expr& origin, int size,
                                     int blocks);

  int left_tiles_ = 0;
  int right_tiles_ = 0;
  std::int64_t slot_elements_ = 0;
};

}  // namespace surefuse::lower
