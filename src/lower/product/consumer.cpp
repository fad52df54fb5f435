#include "lower/product/roles.h"

namespace surefuse::lower {
namespace {

using fuse::kColumnAxis;
using schedule::kWarpThreads;

class Consumer {
 public:
  Consumer(Tiling& tiling, const Tile& tile, const Expr& warp)
      : tiling_(tiling),
        tile_(tile),
        first_row_(graph::floor_div(warp, parameters_.warps_across()) * parameters_.warp_rows),
        first_column_(graph::floor_mod(warp, parameters_.warps_across()) * parameters_.warp_columns) {}

  void run() {
    prefetch_vectors();
    if (!is_async_) sums_.fill(builder_.real(DType::F32, 0));
    tiling_.loop(tiling_.steps(), "step",
                 [&](const Expr& number) { multiply(tiling_.step_at(tile_, number)); });
    if (is_async_) {
      tiling_.statement(TileOp::AwaitProducts, {tiling_.constant(0), sums_.address()});
      release(tiling_.steps() - 1);
    }

    // The ring is free once every consumer has left it. Memory of its own is free from the start.
    if (parameters_.has_one_turn) tiling_.arrive_as_warp(tiling_.staged_empty, 0);
    tiling_.await(tiling_.staged_empty, 0, parameters_.has_one_turn ? 0 : tile_.turn + 1);
    const Expr lane = graph::floor_mod(thread_, kWarpThreads);
    const Expr lane_row = indexer_.variable(tiling_.value(graph::floor_div(lane, kQuad)), kFragment);
    const auto stage_row = [&](const Expr& i, const Expr& j) {
      stage(first_row_ + kFragment * i + lane_row, i, j);
    };
    if (tiling_.filled_rows() ==
        parameters_.consumer_threads() / kWarpThreads / parameters_.warps_across() * parameters_.warp_rows) {
      // Column by column, a bias need not stay in registers.
      indexer_.repeat(across_, true, [&](const Expr& j) {
        indexer_.repeat(down_, true, [&](const Expr& i) { stage_row(i, j); });
      });
    } else {
      indexer_.repeat(down_, true, [&](const Expr& i) {
        tiling_.when(tiling_.filled_rows() - 1 - first_row_ - kFragment * i - lane_row,
                     [&] { indexer_.repeat(across_, true, [&](const Expr& j) { stage_row(i, j); }); });
      });
    }
    tiling_.arrive_as_warp(tiling_.staged_full, 0);
  }

 private:
  /// A bias is read while the tensor cores stand still, so it should come from the first-level cache.
  void prefetch_vectors() {
    constexpr int kColumnsInSector = 8;
    const fuse::Group& group = tiling_.context.group;
    const Expr column = kColumnsInSector * thread_;
    const Coordinates at = tiling_.point_in(tile_, tile_.repeated_rows, column);
    for (const NodeId load :
         schedule::loads_under(group, tiling_.structure.staged, tiling_.structure.products)) {
      if (group[load].operands.empty() && fuse::unit_stride_axis(group[load]) == kColumnAxis)
        tiling_.prefetch_line(load, at, {parameters_.columns - 1 - column});
    }
  }

  void multiply(const Step& step) {
    tiling_.await(tiling_.full, step.slot, step.lap);
    const auto tile_of = [&](const schedule::ProductOperand& operand) {
      return tiling_.address(tiling_.tiles_of(operand), tiling_.slot_start(step));
    };
    tiling_.statement(TileOp::Multiply,
                      {tiling_.constant(parameters_.warp_rows), tiling_.constant(parameters_.warp_columns),
                       tiling_.constant(parts_), sums_.address(), tile_of(tiling_.structure.left),
                       tile_of(tiling_.structure.right), tiling_.value(first_row_),
                       tiling_.value(first_column_), tiling_.value(step.number)});
    if (!is_async_) return release(step.number);
    tiling_.statement(TileOp::AwaitProducts, {tiling_.constant(1)});
    tiling_.when(step.number - 1, [&] { release(step.number - 1); });
  }

  void release(const Expr& number) {
    tiling_.arrive_as_warp(tiling_.empty, tiling_.step_at(tile_, number).slot, parameters_.cluster());
  }

  /// The warp's fragment in row `i` and column `j`, of each product.
  void stage(const Expr& row, const Expr& i, const Expr& j) {
    const Expr lane_column = indexer_.variable(tiling_.value(graph::floor_mod(thread_, kQuad)), kQuad);
    const Expr column = first_column_ + kFragment * j + kPair * lane_column + indexer_.lane(kPair);
    const Coordinates at = tiling_.point_in(tile_, row, column);
    const Address to = indexer_.address(row * parameters_.staged_pitch() + column, kNone, kPair);
    Values values(tiling_.context, tiling_.sources, at);
    for (int part = 0; part < parts_; ++part) {
      const Expr index =
          ((graph::floor_div(i, 2) * parts_ + part) * across_ + j) * 2 + graph::floor_mod(i, 2);
      Value sum = sums_.get(index);
      // Padding turns -0 into +0, and how much there is depends on the tile.
      if (parameters_.multiplier == plan::Multiplier::Fma)
        sum = builder_.apply(Op::Add, {sum, builder_.real(DType::F32, 0)});
      values.define(tiling_.structure.products[part], sum);
      tiling_.context.store(tiling_.staged[part], to, values.use(tiling_.structure.staged[part]));
    }
  }

  Tiling& tiling_;
  const Tile& tile_;
  Builder& builder_ = tiling_.builder;
  Indexer& indexer_ = tiling_.indexer;
  const schedule::ProductParameters& parameters_ = tiling_.parameters;
  const bool is_async_ = parameters_.multiplier == plan::Multiplier::Wgmma;
  const int parts_ = static_cast<int>(tiling_.structure.products.size());
  const int down_ = parameters_.warp_rows / kFragment;
  const int across_ = parameters_.warp_columns / kFragment;
  const Expr thread_ = tiling_.thread_among(0, parameters_.consumer_threads());
  const Expr first_row_;
  const Expr first_column_;
  const Registers sums_{tiling_.context, "sums", {DType::F32, kPair}, std::int64_t{parts_} * down_* across_};
};

}  // namespace

void consume_tile(Tiling& tiling, const Tile& tile, const Expr& warp) { Consumer(tiling, tile, warp).run(); }

}  // namespace surefuse::lower
