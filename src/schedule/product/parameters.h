// How a kernel of matrix products is cut into tiles, and divided among its warps. None of it changes a bit.
#pragma once

#include <cstdint>
#include <string>

#include "plan/tiles.h"
#include "schedule/product/structure.h"
#include "schedule/schedule.h"

namespace surefuse::schedule {

constexpr int kWarpThreads = 32;
constexpr int kWarpgroupThreads = 128;
constexpr int kWarpgroupRows = 64;

/// Producer warps fill a ring of `stages` slots with the operands' tiles. Consumer warps multiply them, and
/// leave the result in shared memory. Epilogue warps take it from there, while the consumers start on the
/// next tile.
struct ProductParameters {
  plan::Multiplier multiplier = plan::Multiplier::Wgmma;
  int rows = 0;     // under `wgmma`, fewer than 64 leave the other accumulators meaningless
  int columns = 0;  // of each product
  int depth = 0;
  int stages = 0;
  int warp_rows = 0;  // one warp's share of a tile
  int warp_columns = 0;

  // The blocks of a cluster take neighbouring tiles, and fetch the operand that those share once.
  int row_cluster = 1;
  int column_cluster = 1;
  int blocks = 1;  // at most so many walk over the tiles
  int band = 1;    // so many rows of clusters are finished before the next, for the sake of L2
  /// No block has a second tile, so the result can be staged in the ring's own memory.
  bool has_one_turn = false;

  int producer_threads = 0;
  /// Teams fill the slots in turn, so that one computes its weights while the others wait for their loads.
  int producer_teams = 1;
  int epilogue_threads = 0;  // with none, the consumers run the epilogue
  // For each thread, if the other warps give the consumers some of theirs.
  int consumer_registers = 0;
  int other_registers = 0;

  int cluster() const { return row_cluster * column_cluster; }
  int warps_across() const { return columns / warp_columns; }
  int consumer_threads() const;
  int team_threads() const { return producer_threads / producer_teams; }
  int threads() const { return consumer_threads() + epilogue_threads + producer_threads; }
  /// In elements. An odd multiple of 8 spreads a warp's accumulators over all banks.
  int staged_pitch() const { return columns | 8; }
};

plan::TileLayout layout_of(const ProductOperand& operand, DType dtype, const ProductParameters& parameters);

/// Such as "wgmma, tiles of 128 x 256 x 64 in 3 stages, ...".
std::string describe(const ProductParameters& parameters);

/// The legal parameters with the least estimated time.
ProductParameters choose_parameters(const Group& group, const ProductStructure& structure,
                                    const SizeClass& sizes, const plan::Target& target);

struct ProductSchedule {
  Schedule schedule;  // has no loops: lower/product/ makes them
  ProductStructure structure;
  ProductParameters parameters;
};

ProductSchedule schedule_product(Group group, const plan::Target& target);
/// For a GPU that has no tiles. There is nothing to choose.
Schedule schedule_plain_product(Group group);

}  // namespace surefuse::schedule
