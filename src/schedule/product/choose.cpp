// Tries every tile that the hardware allows, and keeps the one that a model of the machine expects to be
// fastest.
#include <algorithm>
#include <cmath>
#include <optional>

#include "schedule/product/parameters.h"
#include "support/error.h"
#include "support/integers.h"

namespace surefuse::schedule {
namespace {

using plan::kStepBytes;
using plan::Multiplier;

// An extent that its class leaves open.
constexpr std::int64_t kAssumedExtent = 16384;

constexpr int kWidestWgmma = 256;
constexpr int kLongestBox = 256;
constexpr int kLineBytes = 128;
constexpr int kMostConsumerWarps = 8;
constexpr int kSchedulers = 4;
constexpr int kRegistersOfScheduler = 512;  // for each lane
constexpr int kMostRegisters = 240;
// Beside its accumulators, a consumer needs these for addresses, and `wgmma` itself some of them.
constexpr int kAddressRegisters = 40;
constexpr int kWgmmaRegisters = 26;
constexpr int kProducerRegisters = 40;
constexpr int kEpilogueRegisters = 104;

constexpr int kFewestStages = 3;
constexpr int kMostStages = 12;
constexpr int kMostTeams = 4;
constexpr int kBarrierBytes = 256;
// A smaller slot spends much of its time on its barriers.
constexpr int kLeastSlotBytes = 24 * 1024;
// A wave's tiles then cover about a square of the result.
constexpr int kBandRows = 2048;

// The rest was measured on an H100. In bytes a cycle, for each SM:
constexpr double kSharedRate = 138;
constexpr double kL2Rate = 44;
constexpr double kDramRate = 14;
// In cycles:
constexpr double kLineInterval = 2.4;  // the copy engine takes a row of a chunk, however narrow
constexpr double kTransposedLineInterval = 1.7;
constexpr double kRefillLatency = 2100;
constexpr double kTensorCoreLatency = 32;
constexpr double kMmaInterval = 7;
constexpr double kSlotLatency = 64;   // unless another warp has work meanwhile
constexpr double kTileLatency = 400;  // draining the tensor cores, and starting them again
constexpr double kClusterLatency = 1200;
// Work that hides behind other work still costs power, and so clock rate.
constexpr double kHiddenShare = 0.1;
// DRAM is slower by this many bytes for each run that it reads.
constexpr double kRunOverhead = 6;

/// About how many instructions each element takes after it has been staged.
double count_epilogue_instructions(const Group& group) {
  constexpr double kOfElementary = 16;
  double count = 0;
  for (const fuse::Node& node : group.nodes) {
    if (node.axes != fuse::kResultAxes) continue;
    count += graph::is_elementary(node.op) || node.op == graph::Op::Div ? kOfElementary : 1;
  }
  return count;
}

class Chooser {
 public:
  Chooser(const Group& group, const ProductStructure& structure, const SizeClass& sizes,
          const plan::Target& target)
      : group_(group), structure_(structure), sizes_(sizes), target_(target) {}

  ProductParameters run() {
    if (structure_.dtype == DType::F32 && !structure_.is_tf32) {
      try_warp_tiles(Multiplier::Fma);
    } else if (target_.has_wgmma) {
      try_warpgroup_tiles();
    } else {
      try_warp_tiles(Multiplier::Mma);
    }
    invariant(best_.has_value(), "some tile fits the target");
    return *best_;
  }

 private:
  std::int64_t extent(int axis) const {
    return sizes_.axis_limits[axis] == kUnbounded ? kAssumedExtent : sizes_.axis_limits[axis];
  }

  void try_warpgroup_tiles() {
    const auto fewest =
        static_cast<int>(std::clamp<std::int64_t>(ceil_power_of_two(extent(fuse::kRowAxis)), 8, 32));
    for (int rows = fewest; rows <= 2 * kWarpgroupRows; rows *= 2) {
      for (int columns = 8; columns * parts_ <= kWidestWgmma; columns += 8)
        try_clusters({Multiplier::Wgmma, rows, columns, 0, 0, 16, columns});
    }
  }

  void try_warp_tiles(Multiplier multiplier) {
    for (const int warp_rows : {16, 32, 64}) {
      for (const int warp_columns : {8, 16, 32, 48, 64}) {
        if (multiplier == Multiplier::Mma && warp_columns % 16 != 0) continue;
        for (int down = 1; down <= 4; down *= 2) {
          for (int across = 1; across <= 4 && down * across <= kMostConsumerWarps; across *= 2)
            try_clusters(
                {multiplier, down * warp_rows, across * warp_columns, 0, 0, warp_rows, warp_columns});
        }
      }
    }
  }

  /// Sharing pays most for the larger operand, which comes from DRAM.
  void try_clusters(ProductParameters p) {
    if (structure_.right.is_computed) {
      for (p.producer_teams = kMostTeams; p.producer_teams > 1; --p.producer_teams) consider(p);
      return;
    }
    consider(p);
    if (!is_mapped_ || target_.partitioned || p.multiplier != Multiplier::Wgmma) return;
    const std::int64_t rows = extent(fuse::kRowAxis);
    (rows > p.rows && rows <= parts_ * extent(fuse::kColumnAxis) ? p.row_cluster : p.column_cluster) = 2;
    consider(p);
  }

  void consider(ProductParameters p) {
    p.blocks = std::max(target_.processors / p.cluster(), 1) * p.cluster();
    p.band = std::max(kBandRows / (p.rows * p.row_cluster), 1);
    p.has_one_turn = count_tiles(p) <= p.blocks &&
                     std::count(sizes_.axis_limits.begin(), sizes_.axis_limits.begin() + fuse::kDepthAxis,
                                kUnbounded) == 0;
    // Measured: a single wave of transposed tiles loses more by its clusters than it saves.
    const bool is_transposed = !structure_.left.depth_is_inner || !structure_.right.depth_is_inner;
    if (p.cluster() > 1 && p.has_one_turn && is_transposed) return;
    if (!fit_ring(p) || !fit_warps(p) || !can_lay_out(p)) return;
    const double cycles = estimate(p);
    if (best_ && cycles >= least_cycles_) return;
    best_ = p;
    least_cycles_ = cycles;
  }

  std::int64_t count_tiles(const ProductParameters& p) const {
    return extent(fuse::kBatchAxis) *
           ceil_quotient(extent(fuse::kRowAxis), std::int64_t{p.rows} * p.row_cluster) *
           ceil_quotient(extent(fuse::kColumnAxis), std::int64_t{p.columns} * p.column_cluster) * p.cluster();
  }

  int slot_bytes(const ProductParameters& p) const {
    return (p.rows + parts_ * p.columns) * p.depth * element_bytes_;
  }

  bool fit_ring(ProductParameters& p) const {
    std::int64_t room = target_.shared_bytes - kBarrierBytes;
    std::int64_t staged_bytes = 0;
    for (const NodeId staged : structure_.staged)
      staged_bytes += std::int64_t{p.rows} * p.staged_pitch() * size_of(group_[staged].dtype);
    if (staged_bytes > room) return false;
    if (!p.has_one_turn) room -= staged_bytes;

    p.depth = kLineBytes / element_bytes_;
    const std::int64_t deepest = std::min<std::int64_t>(extent(fuse::kDepthAxis), kLongestBox);
    while (slot_bytes(p) < kLeastSlotBytes && p.depth < deepest &&
           2 * (kFewestStages + 1) * slot_bytes(p) <= room) {
      p.depth *= 2;
    }
    if (p.multiplier != Multiplier::Wgmma && kFewestStages * slot_bytes(p) > room) p.depth /= 2;
    p.stages = static_cast<int>(std::min<std::int64_t>(room / slot_bytes(p), kMostStages));
    if (p.stages < kFewestStages) return false;
    const std::int64_t steps =
        ceil_quotient(extent(fuse::kDepthAxis), p.depth) * ceil_quotient(count_tiles(p), p.blocks);
    p.stages = static_cast<int>(std::clamp<std::int64_t>(steps, 2, p.stages));
    // A team that is two laps ahead would mistake a barrier's phase.
    return p.producer_teams <= p.stages;
  }

  static int registers_for_all(const ProductParameters& p) {
    const auto warps = static_cast<int>(ceil_quotient(p.threads(), kSchedulers * kWarpThreads));
    return std::min(kRegistersOfScheduler / warps / 8 * 8, kMostRegisters);
  }

  bool fit_warps(ProductParameters& p) const {
    p.producer_threads = is_mapped_ ? kWarpThreads : kWarpgroupThreads * p.producer_teams;
    const int accumulators = p.warp_rows * p.warp_columns * parts_ / kWarpThreads;
    if (!p.has_one_turn && p.multiplier == Multiplier::Wgmma && is_mapped_) {
      // The assembler wants an instruction's registers within what every thread has at the start, whatever
      // `setmaxnreg` adds. So the widest `wgmma` leaves room for only one more warpgroup.
      p.epilogue_threads = 2 * kWarpgroupThreads - p.producer_threads;
      if (accumulators + kWgmmaRegisters > registers_for_all(p)) p.epilogue_threads -= kWarpgroupThreads;
    }

    // FMA holds four terms of each row. Under `mma.sync`, a bias adds its addresses to the fragments.
    const int operands = p.multiplier == Multiplier::Fma                ? p.warp_rows
                         : p.multiplier == Multiplier::Mma && has_bias_ ? 16
                                                                        : 0;
    const int needed = accumulators + kAddressRegisters + operands;
    if (needed <= registers_for_all(p)) return true;
    if (!is_mapped_ || p.consumer_threads() % kWarpgroupThreads != 0) return false;
    if (p.epilogue_threads == 0) p.producer_threads = kWarpgroupThreads;
    p.other_registers = p.epilogue_threads == 0 ? kProducerRegisters : kEpilogueRegisters;
    const int spare = (registers_for_all(p) - p.other_registers) * (p.threads() - p.consumer_threads());
    p.consumer_registers =
        std::min(registers_for_all(p) + spare / p.consumer_threads() / 8 * 8, kMostRegisters);
    return needed <= p.consumer_registers;
  }

  bool can_lay_out(const ProductParameters& p) const {
    const plan::TileLayout left = layout_of(structure_.left, structure_.dtype, p);
    const plan::TileLayout right = layout_of(structure_.right, structure_.dtype, p);
    // Each block of a cluster fetches half the chunks, or else whole swizzles of eight rows.
    const auto can_halve = [&](const plan::TileLayout& tile, int rows, int axis) {
      if (!tile.depth_is_inner) return tile.chunk * element_bytes_ == kLineBytes;
      if (tile.depth > tile.chunk) return true;
      return rows % 16 == 0 && rows <= least_extent(group_, sizes_, axis);
    };
    // `wgmma` reads 64 rows, and those that the left tile lacks must lie in its slot.
    const bool stays_in_slot = p.multiplier != Multiplier::Wgmma || !left.depth_is_inner ||
                               (kWarpgroupRows - p.rows) * left.chunk <= right.elements();
    return std::min(left.chunk, right.chunk) * element_bytes_ >= kStepBytes && stays_in_slot &&
           (p.row_cluster == 1 || can_halve(right, p.columns, fuse::kColumnAxis)) &&
           (p.column_cluster == 1 || can_halve(left, p.rows, fuse::kRowAxis));
  }

  /// The cycles of arithmetic, and those of reading shared memory, for 32 bytes along K.
  std::pair<double, double> multiply_cycles(const ProductParameters& p) const {
    const int warps = p.consumer_threads() / kWarpThreads;
    const double turns = std::ceil(static_cast<double>(warps) / kSchedulers);
    const double width = parts_ * p.warp_columns;
    if (p.multiplier == Multiplier::Wgmma)
      return {std::max(turns * width / 2, kTensorCoreLatency),
              turns * (kWarpgroupRows + width) * kStepBytes / kSharedRate};
    const double stalls = turns == 1 ? 1.3 : 1;  // no other warp hides a wait for shared memory
    if (p.multiplier == Multiplier::Mma) {
      return {stalls * std::max(turns * p.warp_rows * width / (16 * 8) * kMmaInterval, kTensorCoreLatency),
              warps * (p.warp_rows + width) * kStepBytes / kSharedRate};
    }
    const double loads = p.warp_rows * (structure_.left.depth_is_inner ? 0.25 : 1) +
                         width * (structure_.right.depth_is_inner ? 0.5 : 1);
    return {stalls * turns * (p.warp_rows * width / 4 + loads), 2 * warps * loads};
  }

  /// For 32 bytes along K, while that share of the SMs has a tile.
  double step_cycles(const ProductParameters& p, double busy) const {
    const auto rows = static_cast<double>(std::min<std::int64_t>(p.rows, extent(fuse::kRowAxis)));
    const double width = parts_ * p.columns;
    const double steps_in_slot = static_cast<double>(p.depth * element_bytes_) / kStepBytes;
    // A row that does not start at a line of the cache takes two of them.
    const auto copying = [&](const ProductOperand& operand, double extent) {
      const bool straddles =
          operand.is_mapped() && sizes_.multiple_of(operand.maps[0].stride) * element_bytes_ < kLineBytes;
      return (operand.depth_is_inner ? kLineInterval : kTransposedLineInterval) * (straddles ? 2 : 1) *
             extent * kStepBytes / (layout_of(operand, structure_.dtype, p).chunk * element_bytes_);
    };
    const auto distinct_rows = static_cast<double>(
        extent(fuse::kBatchAxis) * (extent(fuse::kRowAxis) + parts_ * extent(fuse::kColumnAxis)));
    const double run =
        structure_.right.depth_is_inner ? p.depth * element_bytes_ : p.columns * element_bytes_;

    const auto [arithmetic, reading] = multiply_cycles(p);
    const double shared =
        reading + ((structure_.left.is_mapped() ? rows : p.rows) + width) * kStepBytes / kSharedRate;
    const double slot = p.consumer_threads() <= kWarpgroupThreads ? kSlotLatency / steps_in_slot : 0;
    const double engine =
        copying(structure_.left, rows / p.column_cluster) + copying(structure_.right, width / p.row_cluster);
    const double l2 = (rows / p.column_cluster + width / p.row_cluster) * kStepBytes * busy / kL2Rate;
    // Fewer SMs do not get all that the idle ones leave.
    const double dram = distinct_rows * kStepBytes * (1 + kRunOverhead / run) /
                        static_cast<double>(count_tiles(p)) * std::sqrt(busy) / kDramRate;
    const double refill =
        kRefillLatency / ((structure_.right.is_computed ? p.producer_teams : p.stages - 1) * steps_in_slot);
    return std::max({std::max(arithmetic, shared) + slot, engine, l2, dram, refill}) +
           kHiddenShare * (std::max(arithmetic, shared) + l2);
  }

  double estimate(const ProductParameters& p) const {
    const auto tiles = static_cast<double>(count_tiles(p));
    const auto steps =
        static_cast<double>(round_up(extent(fuse::kDepthAxis), p.depth) * element_bytes_) / kStepBytes;
    // A scheduler needs two warps to issue an instruction in every cycle.
    const int threads =
        std::min(p.epilogue_threads > 0 ? p.epilogue_threads : p.consumer_threads(), 2 * kWarpgroupThreads);
    const double epilogue =
        static_cast<double>(std::min<std::int64_t>(p.rows, extent(fuse::kRowAxis)) * p.columns) *
        epilogue_instructions_ * 2 / threads;
    const auto wave = [&](double blocks) {
      const double cycles = steps * step_cycles(p, blocks / target_.processors) + kTileLatency;
      return blocks == 0 ? 0 : p.epilogue_threads > 0 ? std::max(cycles, epilogue) : cycles + epilogue;
    };
    return std::floor(tiles / p.blocks) * wave(p.blocks) + wave(std::fmod(tiles, p.blocks)) +
           (p.epilogue_threads > 0 ? epilogue : 0) + (p.cluster() > 1 ? kClusterLatency : 0);
  }

  const Group& group_;
  const ProductStructure& structure_;
  const SizeClass& sizes_;
  const plan::Target& target_;
  const int parts_ = static_cast<int>(structure_.products.size());
  const int element_bytes_ = size_of(structure_.dtype);
  const bool is_mapped_ = structure_.left.is_mapped() && structure_.right.is_mapped();
  // Where rows are not aligned, each element also has a load and a store of its own.
  const double epilogue_instructions_ = count_epilogue_instructions(group_) +
                                        (sizes_.multiple_of(group_.extents[fuse::kColumnAxis]) < 4 ? 8 : 0);
  const bool has_bias_ = !loads_under(group_, structure_.staged, structure_.products).empty();
  std::optional<ProductParameters> best_;
  double least_cycles_ = 0;
};

}  // namespace

ProductParameters choose_parameters(const Group& group, const ProductStructure& structure,
                                    const SizeClass& sizes, const plan::Target& target) {
  return Chooser(group, structure, sizes, target).run();
}

}  // namespace surefuse::schedule
