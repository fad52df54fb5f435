#include "schedule/cpu_tilings.h"

#include <algorithm>

#include "schedule/recipes.h"
#include "support/integers.h"

namespace surefuse::schedule {
namespace {

// It fixes the order of the sums that blocks share, so it is the same for any number of cores.
constexpr std::int64_t kBlocksToFillCpu = 64;
constexpr std::int64_t kLeastStepsOfBlock = 64;
// Each shortens the sums that round, and costs a fold of the lanes.
constexpr std::int64_t kChunksOfRuns = 4;
// Two such rows of f32 fit in a core's second-level cache.
constexpr std::int64_t kLongestCachedRow = 65536;
// Rows of up to this length wait longer for their folds than for their elements, so several are taken
// together.
constexpr std::int64_t kLongestInterleavedRow = 1024;
constexpr std::int64_t kInterleavedElements = 4096;
constexpr std::int64_t kMostInterleavedRows = 16;
// This many vectors of accumulators stay in the first-level cache.
constexpr std::int64_t kMostAccumulators = 256;
// With steps jammed, they are visited so seldom that the second level serves, and longer runs gain more.
constexpr std::int64_t kMostJammedAccumulators = 1024;
constexpr std::int64_t kMostJammedWords = 2048;
// Jammed steps are as many streams for the prefetcher, and as many copies of the code.
constexpr std::int64_t kMostJammedSteps = 8;
constexpr std::int64_t kMostStreams = 8;
constexpr double kMostJammedInstructions = 320;
// Runs of 1,024 elements suit the prefetcher.
constexpr std::int64_t kMostVectorsAcross = 64;

/// The vector along a row. In a planned order, one that overhangs one of several axes has to cross into the
/// next row, which costs a gather; a half vector that need not is better.
std::int64_t row_vector(const Group& group, const SizeClass& sizes, const fuse::Node& reduction) {
  if (!reduction.order.is_fixed()) return kCpuVector;
  if (reduction.reduced.back() != group.rank() - 1) return 1;
  const bool takes_half =
      reduction.reduced.size() > 1 && sizes.multiple_of(group.extents.back()) == kCpuVector / 2;
  return takes_half ? kCpuVector / 2 : kCpuVector;
}

std::int64_t jammed_steps(const Work& work) {
  const std::int64_t streams = std::ranges::count_if(
      work.accesses, [](const Access& access) { return access.reaches_dram && !access.is_store; });
  std::int64_t steps = kMostJammedSteps;
  while (steps > 1 && (steps * streams > kMostStreams ||
                       1.0 * steps * work.element_instructions > kMostJammedInstructions))
    steps /= 2;
  return steps;
}

/// How many vectors of neighbouring columns a block takes.
std::int64_t vectors_across(const Tiling& tiling, const Work& work, std::int64_t vectors) {
  std::int64_t accumulators = kMostAccumulators;
  while (tiling.batch > 1 && accumulators < kMostJammedAccumulators &&
         2 * accumulators * work.along_rows.state_words <= kMostJammedWords &&
         vectors * tiling.lanes >= 2 * accumulators * kBlocksToFillCpu)
    accumulators *= 2;
  return std::clamp<std::int64_t>(accumulators / tiling.lanes, 1, std::min(vectors, kMostVectorsAcross));
}

}  // namespace

Tiling cpu_rows(const Group& group, const SizeClass& sizes, const Work& work, const Machine& machine) {
  const fuse::Node& reduction = *main_reduction(group);
  const plan::Order order = order_of_row(group, sizes, machine);
  Tiling tiling{.vector = std::min(row_vector(group, sizes, reduction), order.lanes),
                .lanes = order.lanes,
                .chunk = order.chunk};
  if (reduction.is_split) {
    tiling.split = ceil_quotient(work.length, order.chunk);
  } else if (!reduction.order.is_fixed() && reduction.reduced.size() > 1) {
    tiling.chunk = 0;
    tiling.chunks_of_runs = kChunksOfRuns;
  }
  if (work.down_columns.passes > 0) tiling.persistent_blocks = kBlocksToFillCpu;
  const bool has_lone_rows =
      std::ssize(reduction.reduced) < group.rank() && work.down_columns.passes + work.of_results.passes == 0;
  if (has_lone_rows && work.passes > 1 && work.length <= kLongestInterleavedRow)
    tiling.rows_per_thread =
        std::min(kInterleavedElements / ceil_power_of_two(work.length), kMostInterleavedRows);
  if (work.length * work.nested_rows <= kLongestCachedRow) {
    tiling.residence = Residence::Registers;
    if (work.reused_bytes() > 0) tiling.prefetched_rows = work.nested_rows * tiling.rows_per_thread;
  }
  return tiling;
}

Tiling cpu_columns(const Group& group, const SizeClass& sizes, const Work& work) {
  const fuse::Node& reduction = *main_reduction(group);
  const plan::Order& order = reduction.order;
  Tiling tiling{.vector = kCpuVector,
                .vector_axes = axes_under_vector(group, sizes, reduction.axes, kCpuVector),
                .chunk = order.chunk};
  if (order.is_fixed()) tiling.lanes = std::min(order.lanes, ceil_power_of_two(work.length));
  // The prefetcher follows so few streams, and then the sums can stay in registers.
  if (work.length <= kMostCpuAccumulators && !reduction.is_split) {
    tiling.rows_per_thread = kMostInterleavedRows;
    return tiling;
  }
  const std::int64_t vectors = ceil_quotient(work.rows, kCpuVector);
  // The steps of a narrow tensor share a page, and are one stream as they are.
  const bool is_narrow = vectors * tiling.lanes < kMostVectorsAcross;
  // Inside the cache, jamming loses to the guards that unknown extents need, and where a lone lane has
  // several accumulators.
  const bool has_guards =
      std::ranges::any_of(group.extents, [](const Expr& extent) { return !extent.constant(); });
  const bool loses_in_cache = has_guards || (tiling.lanes == 1 && work.along_rows.state_words > 1);
  if (!is_narrow && !(sizes.is_small() && loses_in_cache)) tiling.batch = jammed_steps(work);
  tiling.inner_rows = vectors_across(tiling, work, vectors);
  if (!reduction.is_split) return tiling;
  tiling.split = order.is_fixed()
                     ? ceil_quotient(work.length, std::max<std::int64_t>(order.chunk, 1))
                     : std::min(ceil_quotient(kBlocksToFillCpu, ceil_quotient(vectors, tiling.inner_rows)),
                                ceil_quotient(work.length, kLeastStepsOfBlock));
  return tiling;
}

}  // namespace surefuse::schedule
