// How one pass of a merge sort is shared out. Every choice gives the same result.
#pragma once

#include <string>

#include "fuse/sort.h"
#include "plan/target.h"
#include "schedule/schedule.h"

namespace surefuse::schedule {

/// A thread sorts so many keys in its registers, and takes as many from each merge.
constexpr int kKeysOfThread = 8;

/// A tile is sorted from scratch, or is a part of what two runs merge into.
struct SortParameters {
  int tile = 0;  // a power of two
  int kept = 0;  // of a sorted tile; no later key is wanted
  int tiles_per_block = 1;
  int threads = 1;
  bool is_whole_row = false;

  // For a merge, as symbols, so that all passes can share a kernel. Otherwise 0.
  Expr run;
  Expr run_bits;

  bool merges() const { return run != 0; }
};

std::string describe(const SortParameters& parameters);

struct SortSchedule {
  Schedule schedule;  // has no loops: lower/sort/ makes them
  SortParameters parameters;
};

SortSchedule schedule_sort(Group group, const plan::Target& target);

}  // namespace surefuse::schedule
