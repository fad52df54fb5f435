#include "lower/product/roles.h"

namespace surefuse::lower {
namespace {

using fuse::kColumnAxis;
using ir::Opcode;
using schedule::kWarpThreads;

// Of a fragment of 8 by 8, lane t holds two neighbouring elements in row t / 4.
constexpr int kFragment = 8;
constexpr int kPair = 2;
constexpr int kLanesInRow = kFragment / kPair;

class Consumer {
 public:
  Consumer(Tiling& tiling, const Tile& tile, const Expr& warp)
      : tiling_(tiling),
        tile_(tile),
        first_row_(graph::floor_div(warp, parameters_.warps_across()) * parameters_.warp_rows),
        first_column_(graph::floor_mod(warp, parameters_.warps_across()) * parameters_.warp_columns) {}

  void run() {
    prefetch_vectors();
    const std::int64_t pairs = std::int64_t{parts_} * down_ * across_;
    accumulators_ =
        builder_.add_buffer({.name = "sums", .space = ir::Space::Registers, .count = pairs, .lanes = kPair});
    if (!is_async_) {
      indexer_.repeat(pairs, true, [&](const Expr& i) {
        const Value zeros = builder_.splat(builder_.real(DType::F32, 0), kPair);
        builder_.effect(
            {.opcode = Opcode::Write, .operands = {zeros, tiling_.value(i)}, .buffer = accumulators_});
      });
    }
    tiling_.loop(tiling_.steps(), "step",
                 [&](const Expr& number) { multiply(tiling_.step_at(tile_, number)); });
    if (is_async_) {
      await_products(0);
      release(tiling_.steps() - 1);
    }

    // The ring is free once every consumer has left it. Memory of its own is free from the start.
    const Value staged_empty = tiling_.address(tiling_.staged_empty);
    if (parameters_.has_one_turn)
      tiling_.statement(TileOp::ArriveAsWarp, {tiling_.constant(1), staged_empty});
    tiling_.statement(TileOp::Await,
                      {staged_empty, tiling_.value(parameters_.has_one_turn ? 0 : tile_.turn + 1)});
    const Expr lane = graph::floor_mod(thread_, kWarpThreads);
    const Expr lane_row = indexer_.variable(tiling_.value(graph::floor_div(lane, kLanesInRow)), kFragment);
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
    tiling_.statement(TileOp::ArriveAsWarp, {tiling_.constant(1), tiling_.address(tiling_.staged_full)});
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
      if (!group[load].operands.empty() || fuse::unit_stride_axis(group[load]) != kColumnAxis) continue;
      const Address from = Values(tiling_.context, tiling_.sources, at)
                               .address(group[load], {parameters_.columns - 1 - column});
      builder_.branch(from.mask, [&] {
        const int buffer = tiling_.sources.arguments[group[load].number];
        tiling_.statement(
            TileOp::PrefetchLine,
            {builder_.effect({.opcode = Opcode::Address, .operands = {from.offset}, .buffer = buffer})});
      });
    }
  }

  void multiply(const Step& step) {
    tiling_.statement(TileOp::Await, {tiling_.address(tiling_.full, step.slot), tiling_.value(step.lap)});
    const auto tile_of = [&](const schedule::ProductOperand& operand) {
      return tiling_.address(tiling_.tiles_of(operand), tiling_.slot_start(step));
    };
    tiling_.statement(TileOp::Multiply,
                      {tiling_.constant(parameters_.warp_rows), tiling_.constant(parameters_.warp_columns),
                       tiling_.constant(parts_), tiling_.address(accumulators_),
                       tile_of(tiling_.structure.left), tile_of(tiling_.structure.right),
                       tiling_.value(first_row_), tiling_.value(first_column_), tiling_.value(step.number)});
    if (!is_async_) return release(step.number);
    await_products(1);
    tiling_.when(step.number - 1, [&] { release(step.number - 1); });
  }

  void await_products(int pending) {
    tiling_.statement(TileOp::AwaitProducts, {tiling_.constant(pending), tiling_.address(accumulators_)});
  }

  void release(const Expr& number) {
    tiling_.statement(TileOp::ArriveAsWarp,
                      {tiling_.constant(parameters_.cluster()),
                       tiling_.address(tiling_.empty, tiling_.step_at(tile_, number).slot)});
  }

  /// The warp's fragment in row `i` and column `j`, of each product.
  void stage(const Expr& row, const Expr& i, const Expr& j) {
    const Expr lane_column =
        indexer_.variable(tiling_.value(graph::floor_mod(thread_, kLanesInRow)), kLanesInRow);
    const Expr column = first_column_ + kFragment * j + kPair * lane_column + indexer_.lane(kPair);
    const Coordinates at = tiling_.point_in(tile_, row, column);
    const Address to = indexer_.address(row * parameters_.staged_pitch() + column, kNone, kPair);
    Values values(tiling_.context, tiling_.sources, at);
    for (int part = 0; part < parts_; ++part) {
      const Expr index =
          ((graph::floor_div(i, 2) * parts_ + part) * across_ + j) * 2 + graph::floor_mod(i, 2);
      Value sum = builder_.effect({.opcode = Opcode::Read,
                                   .type = {DType::F32, kPair},
                                   .operands = {tiling_.value(index)},
                                   .buffer = accumulators_});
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
  int accumulators_ = 0;
};

}  // namespace

void consume_tile(Tiling& tiling, const Tile& tile, const Expr& warp) { Consumer(tiling, tile, warp).run(); }

}  // namespace surefuse::lower
