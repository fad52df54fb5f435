#include "schedule/tiling_cost.h"

#include <algorithm>
#include <bit>

#include "schedule/recipes.h"
#include "support/integers.h"

namespace surefuse::schedule {
namespace {

using Pattern = Access::Pattern;

constexpr std::int64_t kWordBytes = 4;

// These are fitted along with the constants in plan/cost.cpp.

// Registers of a thread, before the compiler would spill.
constexpr double kFixedRegisters = 12;
constexpr double kRegistersOfTensor = 0.63;
constexpr double kRegistersOfLane = 1;
constexpr double kRegistersOfAccumulator = 1.1;
constexpr double kRegistersOfHeldWord = 0.51;
constexpr double kRegistersOfLoadedWord = 0.64;
constexpr double kRegistersOfCachedWord = 0.4;
constexpr double kRegistersOfOffset = 1;
constexpr double kRegistersOfInstruction = 0.021;
constexpr double kRegistersOfRepeatedInstruction = 0.018;
constexpr double kRegistersOfHoistedWord = 0.4;
constexpr double kRegistersOfColumnSum = 1.7;

// Issue slots of a thread.
constexpr double kInstructionsToCopy = 24;
constexpr double kInstructionsToStart = 6.3;
constexpr double kInstructionsOfRow = 2.8;
constexpr double kInstructionsOfVector = 6.8;
constexpr double kInstructionsOfAccess = 0.64;
constexpr double kInstructionsToDivide = 9.8;
constexpr double kInstructionsToShuffle = 5.1;
constexpr double kInstructionsToPublish = 3.5;
constexpr double kInstructionsOfChunk = 2;

// A cluster's barrier has fences, which wait for all the loads that are under way.
constexpr double kSendsInBarrier = 10;
// A partial result is written at the very end of one kernel and read at the start of the next.
constexpr double kBytesOfPartialWord = 9;
// For each register that is spilled, in each batch.
constexpr double kAccessesOfSpill = 4;

// What stays in each cache from one pass to the next.
constexpr double kL1Bytes = 96 << 10;
constexpr double kL2Bytes = 20 << 20;

int log2_of(std::int64_t count) { return std::bit_width(static_cast<std::uint64_t>(count - 1)); }

std::int64_t words_for(std::int64_t bytes) { return ceil_quotient(bytes, kWordBytes); }

/// The threads of a block that hold the same rows as a thread of another warp.
bool folds_across_warps(const Tiling& tiling, const plan::Target& target) {
  return tiling.lane_threads > 1 && tiling.lane_threads * tiling.inner_rows > target.wave_size;
}

/// Then the compiler shares what the passes over a row have in common, and keeps it in registers.
bool is_unrolled(const Tiling& tiling, const Trips& trips) {
  if (tiling.residence != Residence::Reread) return tiling.residence == Residence::Registers;
  return trips.chunks == 1 && trips.steps <= tiling.batch;
}

std::int64_t resident_bytes(const Work& work, const Tiling& tiling, const Trips& trips) {
  return tiling.residence == Residence::Shared
             ? trips.vectors() * tiling.vector * trips.threads * work.reused_bytes()
             : 0;
}

class Estimator {
 public:
  Estimator(const Work& work, const Tiling& tiling, const plan::Target& target)
      : work_(work), tiling_(tiling), target_(target) {}

  plan::KernelCost run() {
    cost_.blocks = static_cast<double>(trips_.blocks);
    cost_.threads = static_cast<double>(trips_.threads);
    plan::Footprint used = footprint_of(work_, tiling_, trips_, target_);
    used.registers = static_cast<std::int64_t>(kUsedOverNeeded * used.registers);
    cost_.resident_blocks = static_cast<double>(
        std::max(tiling_.resident_blocks, plan::resident_blocks(used, target_.shared_bytes)));
    cost_.cluster = static_cast<double>(tiling_.cluster * tiling_.row_cluster);
    const double per_element =
        work_.element_instructions - (is_unrolled(tiling_, trips_) ? work_.repeated_instructions : 0);
    const double per_vector =
        tiling_.vector * per_element + work_.vector_instructions +
        work_.passes * (kInstructionsOfVector + kInstructionsToDivide * (work_.indexed_axes - 1));
    cost_.instructions =
        kInstructionsOfRow + trips_.vectors() * per_vector + kept_lanes_ * work_.row_instructions;
    for (const Access& access : work_.accesses) add_access(access);
    add_waits();
    add_row_folds();
    add_spills();
    for (double* each : {&cost_.instructions, &cost_.waits, &cost_.barriers})
      *each *= static_cast<double>(trips_.rows);
    cost_.instructions += kInstructionsToStart;
    add_second_stage();
    return cost_;
  }

 private:
  /// How many times its pass-by-pass traffic a reused load sends past a cache of this size.
  double rereads(const Access& access, double sharing_blocks, double cache_bytes) const {
    if (tiling_.residence != Residence::Reread || is_unrolled(tiling_, trips_)) return 1;
    const double tile_bytes = 1.0 * trips_.vectors() * tiling_.vector * trips_.threads * work_.reused_bytes();
    return sharing_blocks * tile_bytes <= cache_bytes ? 1 : access.passes;
  }

  /// The contiguous elements that one instruction of a warp touches, and that a block does at about one time.
  std::pair<std::int64_t, std::int64_t> runs_of(const Access& access) const {
    const std::int64_t warp = target_.wave_size;
    const std::int64_t inner = std::min(tiling_.inner_rows, warp);
    const std::int64_t in_row = std::min(tiling_.lane_threads, warp / inner);
    if (access.pattern == Pattern::Scattered) return {1, 1};
    if (access.pattern == Pattern::Broadcast) return {warp, kUnbounded};
    if (access.pattern == Pattern::Crosswise) {
      if (!work_.is_row_contiguous) return {in_row, work_.length};
      return {std::min(warp / in_row, tiling_.outer_rows), tiling_.outer_rows};
    }
    if (work_.is_row_contiguous) {
      const bool spans_rows = tiling_.lane_threads * tiling_.vector >= work_.length;
      return {(spans_rows ? warp : in_row) * tiling_.vector, kUnbounded};
    }
    const std::int64_t strip = tiling_.inner_rows * tiling_.outer_rows * tiling_.vector;
    return {(inner * tiling_.vector >= work_.rows ? warp : inner) * tiling_.vector,
            strip >= work_.rows ? kUnbounded : strip};
  }

  void add_access(const Access& access) {
    const auto [warp_run, block_run] = runs_of(access);
    const double size = access.element_bytes;
    const bool is_vector = access.pattern == Pattern::Contiguous;
    const std::int64_t elements = access.pattern == Pattern::Broadcast ? 1 : tiling_.vector;
    const std::int64_t instructions =
        is_vector ? ceil_quotient(elements * access.element_bytes, kWidestAccessBytes) : elements;
    const double lines =
        std::max(1.0 * instructions,
                 target_.wave_size * elements * size / std::min<double>(warp_run * size, plan::kLineBytes));
    const bool is_held = access.is_reused() && is_unrolled(tiling_, trips_);
    const double times =
        (is_held ? 1.0 : access.passes) / (access.reaches_dram ? 1.0 : tiling_.rows_per_thread);
    cost_.instructions += times * trips_.vectors() * instructions * kInstructionsOfAccess;
    cost_.l1_requests +=
        times * lines * trips_.vectors() * trips_.rows * cost_.blocks * cost_.threads / target_.wave_size;
    if (!access.reaches_dram) return;

    const double elements_in_all = 1.0 * work_.rows * work_.length;
    const double running = std::min(cost_.blocks, plan::kMultiprocessors * cost_.resident_blocks);
    const double from_dram = rereads(access, running, kL2Bytes);
    // Stores go through the first cache, so each warp's partial sectors count.
    const double waste = plan::sector_waste(size * static_cast<double>(block_run));
    if (access.is_store && size * warp_run < plan::kSectorBytes)
      cost_.partial_sectors += elements_in_all / warp_run;
    if (access.is_reused() && tiling_.residence == Residence::Shared)
      cost_.instructions += trips_.vectors() * instructions * kInstructionsToCopy;
    cost_.l2_bytes += rereads(access, cost_.resident_blocks, kL1Bytes) * waste * elements_in_all * size;
    cost_.dram_bytes += from_dram * elements_in_all * size;
    const double runs = from_dram * elements_in_all / static_cast<double>(block_run);
    cost_.dram_runs += runs;
    if (size * static_cast<double>(block_run) < 2 * plan::kSectorBytes) cost_.lone_sectors += runs;
  }

  void add_waits() {
    const double batches =
        1.0 * trips_.chunks * ceil_quotient(trips_.steps, tiling_.batch) / tiling_.rows_per_thread;
    const bool is_kept = tiling_.residence != Residence::Reread;
    const int passes = is_unrolled(tiling_, trips_) ? 1 : work_.passes;
    cost_.waits = is_kept ? 1.0 / tiling_.rows_per_thread : batches * passes;
    if (tiling_.residence != Residence::Shared) return;
    ++cost_.barriers;
    // An asynchronous copy takes at least a word.
    if (tiling_.vector * work_.reused_bytes() <
        kWordBytes * std::ranges::count_if(work_.accesses, &Access::is_reused))
      cost_.waits += static_cast<double>(trips_.vectors()) / kCopiesInFlight;
  }

  /// Folds among this many threads, each of which has a state for `kept_lanes_` rows.
  void add_fold(const Reductions& reductions, std::int64_t threads, double times) {
    const double exchange = reductions.merge_instructions + kInstructionsToShuffle * reductions.state_words;
    cost_.instructions += times * kept_lanes_ * log2_of(threads) * exchange;
  }

  void add_row_folds() {
    const Reductions& along = work_.along_rows;
    const double chunks = static_cast<double>(trips_.chunks);
    const std::int64_t accumulators = trips_.own_lanes * tiling_.vector;
    cost_.instructions +=
        chunks * (accumulators * along.merge_instructions + kInstructionsOfChunk * along.state_words);
    add_fold(along, tiling_.lane_threads, chunks);
    if (folds_across_warps(tiling_, target_)) {
      cost_.instructions += chunks * tiling_.vector * kInstructionsToPublish * along.state_words;
      cost_.barriers += 2 * chunks * along.passes;
    }
    add_fold(along, tiling_.chunk_threads * tiling_.cluster, 2);
    // As lower/fold.cpp has it, a state is sent to each block by another of the threads that hold it.
    const bool is_sent = tiling_.inner_rows * tiling_.cluster <= target_.wave_size;
    if (tiling_.cluster > 1)
      cost_.cluster_barriers += is_sent ? along.passes : kSendsInBarrier * (along.passes + 1);
    if (tiling_.chunk_threads > 1) cost_.barriers += along.passes;

    const Reductions& nested = work_.of_results;
    if (nested.passes == 0) return;
    if (tiling_.row_cluster > 1)
      cost_.instructions += tiling_.outer_rows * (work_.row_instructions / 4 + nested.merge_instructions);
    add_fold(nested, tiling_.row_cluster > 1 ? tiling_.row_cluster : tiling_.outer_rows, 1);
    cost_.barriers += along.passes;
    if (tiling_.row_cluster > 1) cost_.cluster_barriers += nested.passes;
  }

  void add_spills() {
    const std::int64_t allowed = plan::most_registers(trips_.threads * tiling_.resident_blocks);
    // A block that has an SM to itself for one row has no looser choice, and the compiler then does with
    // less.
    const bool is_cramped = tiling_.resident_blocks == 1 && tiling_.outer_rows == 1;
    const double column_sums = 1.0 * trips_.vectors() * tiling_.vector * work_.down_columns.state_words;
    const double spare = is_cramped ? (kRegistersOfColumnSum - 1) * column_sums : 0;
    const double spilled = footprint_of(work_, tiling_, trips_, target_).registers - spare - allowed;
    if (spilled <= 0) return;
    const double accesses =
        kAccessesOfSpill * spilled * trips_.chunks * ceil_quotient(trips_.steps, tiling_.batch);
    cost_.instructions += accesses;
    cost_.l2_bytes += accesses * kWordBytes * trips_.rows * cost_.threads * cost_.blocks;
  }

  void add_second_stage() {
    const double words = tiling_.split > 1 ? 1.0 * tiling_.split * work_.rows * work_.along_rows.state_words
                                           : cost_.blocks * work_.length * work_.down_columns.state_words;
    if (words == 0) return;
    cost_.exposed_bytes = words * kBytesOfPartialWord;
    cost_.further_launches = 1;
    add_fold(work_.down_columns, tiling_.outer_rows, 1.0 * trips_.vectors() * tiling_.vector);
  }

  const Work& work_;
  const Tiling& tiling_;
  const plan::Target& target_;
  const Trips trips_{work_, tiling_, target_};
  const double kept_lanes_ = work_.is_row_contiguous ? 1 : static_cast<double>(tiling_.vector);
  plan::KernelCost cost_;
};

}  // namespace

Trips::Trips(const Work& work, const Tiling& tiling, const plan::Target& target) {
  const std::int64_t row_vector = work.is_row_contiguous ? tiling.vector : 1;
  const std::int64_t chunk = tiling.chunk != 0 ? tiling.chunk : work.length;
  chunks =
      ceil_quotient(ceil_quotient(work.length, chunk), tiling.chunk_threads * tiling.cluster * tiling.split);
  steps = ceil_quotient(chunk + (tiling.is_shifted ? row_vector - 1 : 0), tiling.lanes);
  if (tiling.chunk == 0) steps = ceil_quotient(steps, tiling.split);
  own_lanes = tiling.lanes / (row_vector * tiling.lane_threads);

  const std::int64_t on_chunks =
      tiling.outer_rows > 1 ? ceil_power_of_two(tiling.chunk_threads) : tiling.chunk_threads;
  threads =
      round_up(tiling.outer_rows * on_chunks * tiling.lane_threads * tiling.inner_rows, target.wave_size);

  rows = tiling.rows_per_thread;
  const std::int64_t in_block = tiling.inner_rows * tiling.outer_rows * rows * (tiling.vector / row_vector);
  blocks = work.nested_rows > 1 ? ceil_quotient(work.rows, work.nested_rows) * tiling.row_cluster
                                : ceil_quotient(work.rows, in_block);
  if (tiling.persistent_blocks != 0) {
    rows *= ceil_quotient(blocks, tiling.persistent_blocks);
    blocks = std::min(blocks, tiling.persistent_blocks);
  }
  blocks *= tiling.cluster * tiling.split;
}

plan::Footprint footprint_of(const Work& work, const Tiling& tiling, const Trips& trips,
                             const plan::Target& target) {
  const std::int64_t kept_lanes = work.is_row_contiguous ? 1 : tiling.vector;
  const std::int64_t elements = trips.vectors() * tiling.vector;
  const std::int64_t accumulators =
      trips.own_lanes * tiling.vector * ceil_quotient(work.along_rows.state_words, work.along_rows.passes);
  double registers = kFixedRegisters + kRegistersOfLane * tiling.vector + kept_lanes * work.row_values +
                     kRegistersOfAccumulator * accumulators +
                     kRegistersOfColumnSum * elements * work.down_columns.state_words;
  // The compiler takes out of the loop over rows what is the same in each.
  if (trips.rows > 1 && is_unrolled(tiling, trips))
    registers += kRegistersOfHoistedWord * elements * work.column_values;
  const std::int64_t batched =
      is_unrolled(tiling, trips) ? trips.vectors() : std::min(tiling.batch, trips.steps) * trips.own_lanes;
  if (is_unrolled(tiling, trips))
    registers += kRegistersOfRepeatedInstruction * elements * work.repeated_instructions;
  if (work.indexed_axes > 1) registers += kRegistersOfOffset * batched;
  registers += kRegistersOfInstruction * tiling.vector * work.element_instructions;
  for (const Access& access : work.accesses) {
    if (access.reaches_dram) registers += kRegistersOfTensor * work.indexed_axes;
    if (access.is_store || (access.is_reused() && tiling.residence == Residence::Shared)) continue;
    const std::int64_t of_vector = access.pattern == Pattern::Contiguous
                                       ? words_for(tiling.vector * access.element_bytes)
                                   : access.pattern == Pattern::Broadcast ? 1
                                                                          : tiling.vector;
    if (access.is_reused() && is_unrolled(tiling, trips)) {
      registers += kRegistersOfHeldWord * elements * words_for(access.element_bytes);
    } else {
      registers +=
          (access.reaches_dram ? kRegistersOfLoadedWord : kRegistersOfCachedWord) * batched * of_vector;
    }
  }

  const std::int64_t exchanged = (folds_across_warps(tiling, target) ? work.along_rows.state_words : 0) +
                                 (tiling.outer_rows > 1 ? work.down_columns.state_words : 0);
  const std::int64_t fold_bytes =
      std::min(exchanged * kWordBytes * trips.threads * tiling.vector, kMostFoldBytes);
  return {trips.threads, static_cast<std::int64_t>(registers),
          resident_bytes(work, tiling, trips) + fold_bytes};
}

std::int64_t most_shared_bytes(const Work& work, const Tiling& tiling, const Trips& trips) {
  const std::int64_t for_word = kWordBytes * trips.threads * tiling.vector;
  const std::int64_t words = work.along_rows.state_words + work.down_columns.state_words;
  return resident_bytes(work, tiling, trips) +
         std::min(2 * words * for_word, kMostFoldBytes + work.widest_state_words * for_word);
}

plan::KernelCost cost_of(const Work& work, const Tiling& tiling, const plan::Target& target) {
  return Estimator(work, tiling, target).run();
}

}  // namespace surefuse::schedule
