// Cumulative sums. Threads either take pieces of a tile of one row, or each walks a row of its own. Each
// segment that the plan has cut a long row into is a block's.
#pragma once

#include "schedule/scheduler.h"

namespace surefuse::schedule {

struct ScanParameters {
  std::int64_t segment = 0;
  std::int64_t piece = 0;          // elements that a thread takes of a tile; with none, it walks its row
  std::int64_t piece_threads = 1;  // on one tile
  std::int64_t vector = 1;         // of neighbouring rows, or with look-back along the row
  std::int64_t rows = 1;           // or vectors of them, side by side in a block
  /// What is contiguous from row to row passes through shared memory, so that neighbouring threads load
  /// neighbours.
  bool stages_loads = false;
  /// Results pass through shared memory, so that neighbouring threads store neighbours.
  bool stages_stores = false;
  bool looks_back = false;            // see schedule/look_back.h
  bool transposes = false;            // see schedule/cpu/scan.h
  std::int64_t batch = 1;             // steps whose loads are issued together
  std::int64_t prefetched_steps = 0;  // how far ahead
};

Choice<ScanParameters> choose_scan(const Group& group, const SizeClass& sizes, const Machine& machine);
void apply(const ScanParameters& parameters, Schedule& schedule, const plan::Target& target);
std::string describe(const ScanParameters& parameters);

}  // namespace surefuse::schedule
