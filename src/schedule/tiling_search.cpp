#include "schedule/tiling_search.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "schedule/recipes.h"
#include "support/error.h"
#include "support/integers.h"

namespace surefuse::schedule {
namespace {

constexpr std::int64_t kMostThreads = 1024;

// A compiler that is short of registers spills, which costs far more than a lower occupancy does. So it gets
// more than the estimate, and mostly takes less.
struct Allowance {
  double factor = 1;
  std::int64_t least = 0;
};
constexpr Allowance kAmple{1.6, 64};
// Where an SM holds only a few blocks, one more is worth the risk.
constexpr Allowance kTight{kUsedOverNeeded, 56};
// Loads into shared memory take no registers, so nothing is lost by having few.
constexpr Allowance kIfShared{1.1, 40};
constexpr std::int64_t kFewBlocks = 2;
constexpr std::int64_t kMostResidentBlocks = 16;

// A thread's part of a row is in registers up to the first, and may be up to the second. A small kernel needs
// no other block on its SM, so it may take the third.
constexpr std::int64_t kElementsAlwaysInRegisters = 32;
constexpr std::int64_t kMostElementsInRegisters = 48;
constexpr std::int64_t kMostElementsIfSmall = 64;
constexpr std::int64_t kLongestIndexedRowInRegisters = 8192;

constexpr std::int64_t kMostUnrolledElements = 64;
constexpr std::int64_t kMostUnrolledSteps = 16;
constexpr std::int64_t kUsualBatchElements = 32;

// A row in shared memory loads nothing while it is computed, so L2 is asked for a few microseconds' traffic
// ahead. Longer rows gain nothing by it: those in shared memory are already a large part of what L2 holds.
constexpr std::int64_t kPrefetchedElements = 1 << 21;
constexpr std::int64_t kLeastPrefetchedRows = 16;

}  // namespace

void TilingSearch::offer(Tiling tiling, Fill fill) {
  const Trips trips(work_, tiling, target_);
  if (trips.threads > kMostThreads) return;
  widest_vector_ = std::max(widest_vector_, tiling.vector);
  const bool may_keep = work_.reused_bytes() > 0 && tiling.split == 1 && fill != Fill::Split;
  if (!may_keep || !try_keeping(tiling, trips, fill)) try_batches(tiling, trips, fill);
}

bool TilingSearch::suits_registers(const Tiling& tiling) const {
  // Over several axes, offsets take the registers that a long 16-bit row would need.
  return work_.rows * work_.length <= kSmallKernel || work_.indexed_axes == 1 || work_.reused_bytes() != 2 ||
         work_.length <= kLongestIndexedRowInRegisters || tiling.vector == 1;
}

bool TilingSearch::try_keeping(Tiling tiling, const Trips& trips, Fill fill) {
  const std::int64_t elements = trips.vectors() * tiling.vector;
  const bool is_small = work_.rows * work_.length <= kSmallKernel;
  tiling.residence = Residence::Registers;
  tiling.batch = trips.steps;
  if (suits_registers(tiling) && elements <= (is_small ? kMostElementsIfSmall : kMostElementsInRegisters))
    try_occupancies(tiling, fill);
  // Column sums take registers for every element, so the row may as well.
  const bool is_short =
      elements <= (fill == Fill::PersistentBlocks ? kMostElementsInRegisters : kElementsAlwaysInRegisters);
  if (suits_registers(tiling) && is_short &&
      footprint_of(work_, tiling, trips, target_).registers <= plan::most_registers(trips.threads))
    return true;

  const std::int64_t step = trips.own_lanes * tiling.vector;
  tiling.residence = Residence::Shared;
  if (trips.steps * step > kMostUnrolledElements)
    tiling.batch = std::max<std::int64_t>(kUsualBatchElements / step, 1);
  // Passes that together outgrow the instruction cache take half as long again.
  while (tiling.batch > 1 && tiling.batch * step * work_.element_instructions > kMostUnrolledInstructions)
    tiling.batch = ceil_quotient(tiling.batch, 2);
  // Narrower copies pass through the first cache.
  if (tiling.vector == widest_vector_) try_occupancies(tiling, fill);
  return false;
}

void TilingSearch::try_batches(Tiling tiling, const Trips& trips, Fill fill) {
  const std::int64_t step = trips.own_lanes * tiling.vector;
  const auto affordable =
      static_cast<std::int64_t>(kMostUnrolledInstructions / (step * work_.element_instructions));
  // A row that is one batch would stay in registers.
  const bool holds_no_row = trips.chunks == 1 && !suits_registers(tiling);
  const std::int64_t most_steps =
      std::min({kMostUnrolledSteps, affordable, holds_no_row ? trips.steps / 2 : trips.steps});
  // A block along a row has few batches, and the first and last of them overlap with nothing.
  const std::int64_t most = work_.is_row_contiguous ? kUsualBatchElements : kMostUnrolledElements;
  std::int64_t previous = 0;
  for (std::int64_t elements = most; elements >= kUsualBatchElements / 2; elements /= 2) {
    tiling.batch = std::max<std::int64_t>(std::min(elements / step, most_steps), 1);
    if (std::exchange(previous, tiling.batch) != tiling.batch) try_occupancies(tiling, fill);
  }
}

void TilingSearch::try_occupancies(Tiling tiling, Fill fill) {
  const Trips trips(work_, tiling, target_);
  if (most_shared_bytes(work_, tiling, trips) > target_.shared_bytes) return;
  const plan::Footprint footprint = footprint_of(work_, tiling, trips, target_);
  const auto resident_with = [&](Allowance allowance) {
    plan::Footprint given = footprint;
    given.registers =
        std::max(static_cast<std::int64_t>(allowance.factor * footprint.registers), allowance.least);
    return std::clamp<std::int64_t>(plan::resident_blocks(given, target_.shared_bytes), 1,
                                    kMostResidentBlocks);
  };
  const std::int64_t ample = resident_with(tiling.residence == Residence::Shared ? kIfShared : kAmple);
  // Short of registers, the compiler would issue a batch's loads a few at a time.
  const bool may_be_tight = ample <= kFewBlocks && tiling.residence != Residence::Reread;
  const std::int64_t most = may_be_tight ? std::clamp(resident_with(kTight), ample, ample + 1) : ample;
  const std::int64_t least = fill == Fill::Nothing ? ample : std::max<std::int64_t>(ample / 2, 1);
  for (std::int64_t resident = most; resident >= least; --resident) {
    tiling.resident_blocks = resident;
    const std::int64_t at_once = resident * plan::kMultiprocessors;
    if (fill == Fill::PersistentBlocks) {
      tiling.persistent_blocks = at_once;
      tiling.prefetched_rows = at_once * tiling.outer_rows;
    } else if (fill == Fill::Split) {
      tiling.split = std::min(at_once / trips.blocks, trips.steps / tiling.batch);
      if (tiling.split <= 1) return;
    } else if (tiling.residence == Residence::Shared && work_.is_row_contiguous && work_.nested_rows == 1 &&
               work_.length * kLeastPrefetchedRows <= kPrefetchedElements && trips.blocks > at_once) {
      tiling.prefetched_rows = kPrefetchedElements / work_.length;
    }
    consider(tiling);
  }
}

void TilingSearch::consider(Tiling tiling) {
  const double time = plan::microseconds(cost_of(work_, tiling, target_));
  if (time < least_time_) std::tie(least_time_, best_) = std::pair(time, tiling);
}

Tiling TilingSearch::best() const {
  invariant(std::isfinite(least_time_), "some tiling fits the target");
  return best_;
}

}  // namespace surefuse::schedule
