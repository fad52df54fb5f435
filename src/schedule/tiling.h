// The parameters of every scheduler of reductions: how rows, and the planned order within a row, are laid
// over the machine. From the outside in, the loops are
//
//   blocks, turns of a persistent block, outer_rows, rows_per_thread,
//   chunks in turn, chunk_threads, cluster, steps, lanes in registers, lane_threads, inner_rows, vector.
#pragma once

#include "schedule/scheduler.h"

namespace surefuse::schedule {

/// Where a row is kept between the passes over it.
enum class Residence : std::uint8_t { Reread, Registers, Shared };

/// How far the loop that fills shared memory is unrolled.
constexpr int kCopiesInFlight = 4;

/// The vectors of one reduction that a CPU keeps in registers.
constexpr std::int64_t kMostCpuAccumulators = 16;

struct Tiling {
  std::int64_t vector = 1;  // along the fastest axis: within a row, or else across rows
  int vector_axes = 1;      // that it walks as one, across rows
  bool is_shifted = false;  // each row starts at the aligned address before it

  // As in `plan::Order`, whether that is planned or free.
  std::int64_t lanes = 1;
  std::int64_t chunk = 0;
  std::int64_t chunks_of_runs = 0;  // in place of `chunk`; each run of the fastest axis starts at lane 0

  // Who shares a row.
  std::int64_t lane_threads = 1;
  std::int64_t chunk_threads = 1;
  std::int64_t cluster = 1;
  std::int64_t split = 1;  // blocks of a split reduction: one for each chunk, or else sharing the steps

  // Who has rows of their own.
  std::int64_t inner_rows = 1;  // neighbouring threads; on the CPU, the innermost loop
  std::int64_t outer_rows = 1;
  std::int64_t rows_per_thread = 1;
  std::int64_t row_cluster = 1;        // blocks that share the rows of a nested reduction
  std::int64_t persistent_blocks = 0;  // if any, they share out all the rows

  std::int64_t batch = 1;  // steps that are unrolled together; on the CPU, inside `inner_rows`
  Residence residence = Residence::Reread;
  std::int64_t prefetched_rows = 0;  // how far ahead
  std::int64_t resident_blocks = 0;  // an SM is to have registers for so many
};

void apply(const Tiling& tiling, Schedule& schedule, const plan::Target& target);
std::string describe(const Tiling& tiling);

/// The planned order of the main reduction, or else the one that a row of its length would have.
plan::Order order_of_row(const Group& group, const SizeClass& sizes, const Machine& machine);

/// The load that a shifted row is aligned for, or null if there can be none.
const fuse::Node* load_to_align(const Group& group);

}  // namespace surefuse::schedule
