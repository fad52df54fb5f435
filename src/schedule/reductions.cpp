#include "schedule/reductions.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "schedule/cpu_tilings.h"
#include "schedule/recipes.h"
#include "schedule/tiling_search.h"
#include "support/integers.h"

namespace surefuse::schedule {
namespace {

using Fill = TilingSearch::Fill;
using Tilings = std::vector<Tiling>;

constexpr std::int64_t kLeastThreads = 128;
constexpr std::int64_t kMostThreads = 512;
constexpr std::int64_t kMostAccumulators = 64;
constexpr std::int64_t kTooFewBytesInFlight = 16;
constexpr std::int64_t kWholeGpuCluster = 8;

/// Each tiling with each power of two from 1 to `most(tiling)` for one parameter.
template <class Most>
Tilings vary(const Tilings& tilings, std::int64_t Tiling::*parameter, Most most) {
  Tilings varied;
  for (Tiling tiling : tilings) {
    const std::int64_t limit = std::max<std::int64_t>(most(tiling), 1);
    for (tiling.*parameter = 1; tiling.*parameter <= limit; tiling.*parameter *= 2) varied.push_back(tiling);
  }
  return varied;
}

std::int64_t threads_of(const Tiling& tiling) {
  return ceil_power_of_two(tiling.chunk_threads) * tiling.lane_threads * tiling.inner_rows;
}

/// Lists the tilings that are worth an estimate, one group of parameters after another.
class Candidates {
 public:
  Candidates(const Group& group, const SizeClass& sizes, const Work& work, const Machine& machine)
      : group_(group), sizes_(sizes), work_(work), machine_(machine), reduction_(*main_reduction(group)) {}

  Tiling choose_lone() const {
    Tilings all = with_outer_rows(with_chunks_shared(with_lanes_shared(in_row_order(true))));
    all = vary(all, &Tiling::rows_per_thread,
               [&](const Tiling& each) { return has_little_in_flight(each) ? 2 : 1; });
    const Tiling best = search(all, Fill::Nothing);
    return best.cluster <= machine_.target.max_cluster ? best : in_smaller_clusters(best);
  }

  Tiling choose_persistent() const {
    Tilings all = with_outer_rows(with_chunks_shared(with_lanes_shared(in_row_order(false))));
    std::erase_if(all, [](const Tiling& each) { return each.cluster > 1; });
    return search(all, Fill::PersistentBlocks);
  }

  Tiling choose_nested() const {
    Tilings all = with_lanes_shared(in_row_order(false));
    all = vary(all, &Tiling::chunk_threads,
               [&](const Tiling& each) { return ceil_power_of_two(chunks_of(each)); });
    all = vary(all, &Tiling::row_cluster, [&](const Tiling&) {
      return std::min<std::int64_t>(work_.nested_rows, machine_.target.max_cluster);
    });
    for (Tiling& tiling : all) tiling.outer_rows = ceil_quotient(work_.nested_rows, tiling.row_cluster);
    return search(all, Fill::Nothing);
  }

 private:
  std::int64_t warp() const { return machine_.target.wave_size; }

  /// A partition of a GPU must give the whole one's bits, also where the order is free. So it keeps the lanes
  /// and the chunks, and only shares the chunks out anew.
  Tiling in_smaller_clusters(const Tiling& whole) const {
    Tiling tiling = whole;
    tiling.cluster = std::bit_floor(static_cast<unsigned>(machine_.target.max_cluster));
    tiling.residence = Residence::Reread;
    tiling.prefetched_rows = 0;
    TilingSearch search(work_, machine_.target);
    const auto own_chunks = [&](const Tiling& each) { return ceil_quotient(chunks_of(each), each.cluster); };
    for (const Tiling& each : vary({tiling}, &Tiling::chunk_threads, own_chunks)) search.offer(each);
    return search.best();
  }

  /// Whether a thread had better take two rows.
  bool has_little_in_flight(const Tiling& tiling) const {
    const bool has_rows = work_.is_row_contiguous && std::ssize(reduction_.reduced) < group_.rank();
    return has_rows && threads_of(tiling) <= warp() &&
           work_.length * work_.loaded_bytes() <= kTooFewBytesInFlight * tiling.lane_threads;
  }

  std::int64_t chunks_of(const Tiling& tiling) const {
    return tiling.chunk == 0 ? 1 : ceil_quotient(work_.length, tiling.chunk);
  }

  /// Contiguous rows that fill the GPU by themselves, or in clusters, are not worth a second kernel.
  bool may_split() const {
    const bool fills_gpu = work_.is_row_contiguous && !work_.is_crosswise() &&
                           work_.rows * kWholeGpuCluster >= 4 * plan::kMultiprocessors;
    return reduction_.is_split || (work_.may_split && !fills_gpu);
  }

  std::int64_t widest_vector() const {
    const int fastest = group_.rank() - 1;
    if (work_.is_row_contiguous && reduction_.order.is_fixed() && reduction_.reduced.back() != fastest)
      return 1;
    return vector_axes_ > 1 ? full_width() : gpu_vector(group_, sizes_, fastest);
  }

  /// Of the narrowest tensor, were it aligned.
  std::int64_t full_width() const {
    int bytes = kWidestAccessBytes;
    for (const Access& access : work_.accesses)
      bytes = access.reaches_dram ? std::min(bytes, access.element_bytes) : bytes;
    return std::min<std::int64_t>(kWidestAccessBytes / bytes, plan::kWidestVector);
  }

  /// The widest vector, and two narrower ones where spreading the work over more threads may pay.
  std::vector<std::int64_t> vectors() const {
    std::vector<std::int64_t> found{widest_vector()};
    const bool needs_threads = !work_.is_row_contiguous || work_.down_columns.passes > 0 || sizes_.is_small();
    while (needs_threads && found.size() < 3 && found.back() > 1) found.push_back(found.back() / 2);
    return found;
  }

  /// With the planned order, or where there is none with a row's. Only lone rows may be shifted or split.
  Tilings in_row_order(bool is_lone) const {
    if (!reduction_.order.is_fixed() && !work_.is_row_contiguous) return {};
    plan::Order order = order_of_row(group_, sizes_, machine_);
    // A second kernel has the first one's kind of order, for its few partial results.
    const bool has_long_chunks =
        (order.kind == plan::Order::Kind::RaggedRows || reduction_.is_split) && work_.length > order.lanes;
    const fuse::Node* load = is_lone && has_long_chunks ? load_to_align(group_) : nullptr;
    if (load != nullptr && vectors().front() < full_vector(load->dtype) && order.lanes >= plan::kWidestVector)
      return {{.vector = full_vector(load->dtype),
               .is_shifted = true,
               .lanes = order.lanes,
               .chunk = order.chunk}};

    Tilings all;
    for (const std::int64_t vector : vectors()) {
      if (work_.is_row_contiguous && vector > order.lanes) continue;
      all.push_back(
          {.vector = vector, .vector_axes = vector_axes_, .lanes = order.lanes, .chunk = order.chunk});
      // Longer chunks fold less.
      const bool may_lengthen = !reduction_.order.is_fixed() && !reduction_.is_split;
      for (std::int64_t chunk = 2 * order.chunk;
           may_lengthen && chunk != 0 && chunk <= 4 * order.chunk && chunk < work_.length; chunk *= 2)
        all.push_back({.vector = vector, .lanes = order.lanes, .chunk = chunk});
    }
    return all;
  }

  /// With an accumulator for each element of a thread's vector, and no more.
  Tilings in_free_order() const {
    Tilings all;
    for (const std::int64_t vector : vectors())
      all.push_back({.vector = vector, .vector_axes = vector_axes_});
    all = vary(all, &Tiling::lane_threads, [&](const Tiling& each) {
      return std::min(kMostThreads,
                      ceil_power_of_two(work_.length) / (work_.is_row_contiguous ? each.vector : 1));
    });
    for (Tiling& tiling : all)
      tiling.lanes = tiling.lane_threads * (work_.is_row_contiguous ? tiling.vector : 1);
    return with_outer_rows(with_inner_rows(all));
  }

  Tilings with_inner_rows(const Tilings& tilings) const {
    return vary(tilings, &Tiling::inner_rows, [&](const Tiling& each) {
      if (work_.is_row_contiguous) return std::int64_t{1};
      return std::min(kMostThreads / each.lane_threads,
                      ceil_power_of_two(ceil_quotient(work_.rows, each.vector)));
    });
  }

  Tilings with_lanes_shared(const Tilings& tilings) const {
    const auto lanes_of = [&](const Tiling& each) {
      return each.lanes / (work_.is_row_contiguous ? each.vector : 1);
    };
    Tilings all = vary(tilings, &Tiling::lane_threads,
                       [&](const Tiling& each) { return std::min(lanes_of(each), kMostThreads); });
    std::erase_if(all, [&](const Tiling& each) {
      return lanes_of(each) / each.lane_threads * each.vector > kMostAccumulators;
    });
    return with_inner_rows(all);
  }

  Tilings with_chunks_shared(const Tilings& tilings) const {
    const plan::Target& target = machine_.target;
    Tilings all;
    for (Tiling tiling : tilings) {
      const std::int64_t chunks = chunks_of(tiling);
      // The second kernel folds these as one chunk's lanes, which is the same order.
      if (chunks > 1 && (reduction_.is_split || (may_split() && chunks <= tiling.lanes))) {
        all.push_back(tiling);
        all.back().split = chunks;
        if (reduction_.is_split) continue;
      }
      const std::int64_t on_chunk = threads_of(tiling);
      // A cluster's blocks fold before the threads of a warp do, so those must all be on one chunk.
      const std::int64_t most_blocks = on_chunk < warp()    ? 1
                                       : target.partitioned ? kWholeGpuCluster
                                                            : target.max_cluster;
      for (std::int64_t blocks = 1; blocks <= std::min(most_blocks, ceil_power_of_two(chunks)); blocks *= 2) {
        tiling.cluster = std::min(blocks, chunks);
        const std::int64_t own = ceil_quotient(chunks, blocks);
        for (std::int64_t side = 1; side <= ceil_power_of_two(own); side *= 2) {
          tiling.chunk_threads = std::min(side, own);
          const std::int64_t threads = tiling.chunk_threads * on_chunk;
          // A small block does not repay its start, least of all in a cluster.
          const bool is_large_enough = threads >= kLeastThreads || (blocks == 1 && side >= own);
          // Nothing overlaps with the fold between two chunks, so contiguous rows take turns only if they
          // must.
          const bool must_take_turns = 2 * blocks > most_blocks && 2 * threads > kMostThreads;
          const bool is_wide_enough =
              side >= own || must_take_turns || !work_.is_row_contiguous || work_.down_columns.passes > 0;
          if (threads <= kMostThreads && is_large_enough && is_wide_enough) all.push_back(tiling);
        }
      }
    }
    return all;
  }

  /// Fills small blocks with further rows, since an SM holds at most 32 blocks and needs far more warps.
  Tilings with_outer_rows(const Tilings& tilings) const {
    Tilings all;
    for (Tiling tiling : tilings) {
      const std::int64_t vectors =
          work_.is_row_contiguous ? work_.rows : ceil_quotient(work_.rows, tiling.vector);
      const bool is_whole_block =
          tiling.cluster > 1 ||
          (tiling.chunk_threads > 1 && threads_of(tiling) >= kLeastThreads && work_.down_columns.passes == 0);
      const std::int64_t most =
          is_whole_block ? 1 : ceil_power_of_two(ceil_quotient(vectors, tiling.inner_rows));
      std::int64_t previous = 0;
      for (std::int64_t threads = kLeastThreads; threads <= 2 * kLeastThreads; threads *= 2) {
        tiling.outer_rows = std::clamp<std::int64_t>(threads / threads_of(tiling), 1, most);
        // Across rows, threads had better be neighbours, unless a warp of its own spares each row the
        // barriers of its passes, or serves a crosswise access.
        const bool has_own_warp =
            threads_of(tiling) == warp() && (reduction_.order.is_fixed() || work_.is_crosswise());
        const bool is_repeat = !work_.is_row_contiguous && tiling.outer_rows > 1 && !has_own_warp;
        if (std::exchange(previous, tiling.outer_rows) != tiling.outer_rows && !is_repeat)
          all.push_back(tiling);
      }
    }
    return all;
  }

  Tiling search(const Tilings& tilings, Fill fill) const {
    TilingSearch search(work_, machine_.target);
    for (const Tiling& tiling : tilings) search.offer(tiling, fill);
    const bool is_lone = work_.down_columns.passes + work_.of_results.passes == 0;
    if (!reduction_.order.is_fixed() && is_lone && (may_split() || !work_.is_row_contiguous)) {
      for (const Tiling& tiling : in_free_order()) {
        search.offer(tiling);
        // Each block leaves partial results, so it had better be large.
        if (may_split() && threads_of(tiling) * tiling.outer_rows > kLeastThreads)
          search.offer(tiling, Fill::Split);
      }
    }
    return search.best();
  }

  const Group& group_;
  const SizeClass& sizes_;
  const Work& work_;
  const Machine& machine_;
  const fuse::Node& reduction_;
  const int vector_axes_ = axes_under_vector(group_, sizes_, reduction_.axes, full_width());
};

const char* why_not_rows(const Group& group) {
  const fuse::Node* reduction = main_reduction(group);
  if (reduction == nullptr || reduction->is_scan()) return "the group has no reduction but a scan";
  return has_fastest_axis(group, fuse::axis_set(reduction->reduced))
             ? nullptr
             : "the axis that is fastest in memory is not reduced";
}

}  // namespace

Choice<Tiling> choose_rows(const Group& group, const SizeClass& sizes, const Machine& machine) {
  if (const char* reason = why_not_rows(group)) return reason;
  const Work work(group, sizes);
  if (!machine.target.is_gpu()) return cpu_rows(group, sizes, work, machine);
  return Candidates(group, sizes, work, machine).choose_lone();
}

Choice<Tiling> choose_persistent_rows(const Group& group, const SizeClass& sizes, const Machine& machine) {
  if (const char* reason = why_not_rows(group)) return reason;
  const Work work(group, sizes);
  if (work.down_columns.passes == 0) return "nothing is reduced down the columns too";
  if (!machine.target.is_gpu()) return cpu_rows(group, sizes, work, machine);
  return Candidates(group, sizes, work, machine).choose_persistent();
}

Choice<Tiling> choose_nested_rows(const Group& group, const SizeClass& sizes, const Machine& machine) {
  if (nested_reduction(group) == nullptr) return "no reduction is over another's results";
  const Work work(group, sizes);
  if (!machine.target.is_gpu()) return cpu_rows(group, sizes, work, machine);
  return Candidates(group, sizes, work, machine).choose_nested();
}

Choice<Tiling> choose_columns(const Group& group, const SizeClass& sizes, const Machine& machine) {
  const fuse::Node* reduction = main_reduction(group);
  if (reduction == nullptr || reduction->is_scan()) return "the group has no reduction but a scan";
  if (reduction->reduced.empty()) return "the reduction is over one element";
  const Work work(group, sizes);
  if (!machine.target.is_gpu()) return cpu_columns(group, sizes, work);
  return Candidates(group, sizes, work, machine).choose_lone();
}

}  // namespace surefuse::schedule
