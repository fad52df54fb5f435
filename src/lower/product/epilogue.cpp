#include <algorithm>

#include "lower/product/roles.h"
#include "support/integers.h"

namespace surefuse::lower {
namespace {

using fuse::kColumnAxis;
using fuse::kRowAxis;
using Kind = fuse::Node::Kind;

// So few threads hide the latency of memory only with several loads each.
constexpr std::int64_t kMostVectorsAtOnce = 8;
// The registers and the code that one round of vectors may take, in elements and in nodes.
constexpr std::int64_t kMostLoadedElements = 64;
constexpr std::int64_t kMostUnrolledNodes = 768;
// Neighbouring threads should store at least so many neighbouring elements.
constexpr int kShortestRun = 32;

/// How the threads cover a tile: in rounds, each of some vectors along a row, in each of some rows.
struct Cover {
  int lanes = 1;
  int threads_in_row = 1;
  std::int64_t along = 1;
  std::int64_t down = 1;
  std::int64_t rounds_along = 1;
  std::int64_t rounds_down = 1;
};

Cover choose_cover(const Tiling& tiling, const std::vector<NodeId>& stores, std::int64_t rows, int threads) {
  const fuse::Group& group = tiling.context.group;
  Cover cover;
  for (const NodeId store : stores) cover.lanes = std::max(cover.lanes, widest_alignment(group[store].dtype));
  const std::int64_t aligned = tiling.context.schedule.sizes().multiple_of(group.extents[kColumnAxis]);
  cover.lanes = static_cast<int>(std::min<std::int64_t>({cover.lanes, aligned, plan::kWidestVector}));

  const int in_row = tiling.parameters.columns / cover.lanes;
  cover.threads_in_row = static_cast<int>(power_of_two_factor(in_row, schedule::kWarpThreads));
  if (cover.threads_in_row * cover.lanes < kShortestRun || rows * in_row <= threads)
    cover.threads_in_row =
        static_cast<int>(std::min<std::int64_t>(ceil_power_of_two(in_row), schedule::kWarpThreads));

  const std::int64_t loads = std::ssize(schedule::loads_under(group, stores, tiling.structure.staged));
  const std::int64_t most =
      std::clamp<std::int64_t>(std::min(kMostLoadedElements / std::max<std::int64_t>(loads, 1),
                                        kMostUnrolledNodes / std::ssize(group.nodes)) /
                                   cover.lanes,
                               1, kMostVectorsAtOnce);
  const auto in_rounds = [](std::int64_t count, std::int64_t limit) {
    const std::int64_t rounds = ceil_quotient(count, limit);
    return std::pair(ceil_quotient(count, rounds), rounds);
  };
  std::tie(cover.along, cover.rounds_along) = in_rounds(ceil_quotient(in_row, cover.threads_in_row), most);
  std::tie(cover.down, cover.rounds_down) =
      in_rounds(ceil_quotient(rows, threads / cover.threads_in_row), most / cover.along);
  return cover;
}

}  // namespace

void finish_tile(Tiling& tiling, const Tile& tile, int first_thread, int threads) {
  Context& context = tiling.context;
  Indexer& indexer = tiling.indexer;
  const fuse::Group& group = context.group;
  const schedule::ProductParameters& parameters = tiling.parameters;
  const std::vector<NodeId> stores = group.nodes_of(Kind::Store);
  const std::int64_t rows =
      std::min<std::int64_t>(parameters.rows, context.schedule.sizes().axis_limits[kRowAxis]);
  const Cover cover = choose_cover(tiling, stores, rows, threads);
  const int lanes = cover.lanes;
  const Expr thread = tiling.thread_among(first_thread, threads);
  const int rows_at_once = threads / cover.threads_in_row;
  const Expr own_row =
      indexer.variable(tiling.value(graph::floor_div(thread, cover.threads_in_row)), rows_at_once);
  const Expr own_vector =
      indexer.variable(tiling.value(graph::floor_mod(thread, cover.threads_in_row)), cover.threads_in_row);
  const int last_vector = parameters.columns / lanes - 1;
  const auto at_most = [&](const Expr& index, const Expr& last) {
    return indexer.range_of(last - index).low >= 0 ? index : graph::minimum(index, last);
  };

  tiling.await(tiling.staged_full, 0, tile.turn);
  tiling.loop(cover.rounds_down * cover.rounds_along, "round", [&](const Expr& round) {
    const auto position = [&](const Expr& i) {
      const Expr down =
          graph::floor_div(round, cover.rounds_along) * cover.down + graph::floor_div(i, cover.along);
      const Expr along =
          graph::floor_mod(round, cover.rounds_along) * cover.along + graph::floor_mod(i, cover.along);
      return std::pair(indexer.simplified(down * rows_at_once + own_row),
                       indexer.simplified(along * cover.threads_in_row + own_vector));
    };
    const auto point_at = [&](const Expr& i) {
      const auto [row, vector] = position(i);
      Coordinates at = tiling.point_in(tile, row, vector * lanes + indexer.lane(lanes));
      at.guards().push_back({rows - 1 - row, kRowAxis});
      at.guards().push_back({last_vector - vector, kColumnAxis});
      return at;
    };
    tiling.with_loads_first(
        cover.down * cover.along, stores, point_at, [&](const Expr& i, const Coordinates&, Values& values) {
          // A thread with no element of its own reads one that has been written.
          const auto [row, vector] = position(i);
          const Expr place = at_most(row, tiling.filled_rows() - 1) * parameters.staged_pitch() +
                             at_most(vector, last_vector) * lanes + indexer.lane(lanes);
          for (std::size_t part = 0; part < tiling.staged.size(); ++part) {
            const NodeId node = tiling.structure.staged[part];
            const Address from = indexer.address(place, kNone, widest_alignment(group[node].dtype), lanes);
            values.define(node, context.load(tiling.staged[part], from, tiling.builder.depth()));
          }
          tiling.store_all(values, stores, lanes);
        });
  });
  if (!parameters.has_one_turn) tiling.arrive_as_warp(tiling.staged_empty, 0);
}

}  // namespace surefuse::lower
