// How one pass of a sort is shared out. Every choice gives the same result.
#pragma once

#include <string>

#include "fuse/sort.h"
#include "plan/sort_pass.h"
#include "plan/target.h"
#include "schedule/schedule.h"

namespace surefuse::schedule {

/// In a merge sort, a thread sorts so many keys in its registers, and takes as many from each merge.
constexpr int kKeysOfThread = 8;

/// A merge's tile is a part of its result, and any other a part of the keys as they come.
struct SortParameters {
  plan::SortPass pass = plan::SortPass::Tiles;
  int tile = 0;  // a power of two
  int kept = 0;  // of a sorted tile; no later key is wanted
  int tiles_per_block = 1;
  int threads = 1;
  bool is_whole_row = false;

  // For a merge, as symbols, so that all passes can share a kernel.
  Expr run;
  Expr run_bits;

  bool is_radix() const { return pass >= plan::SortPass::Count; }
};

std::string describe(const SortParameters& parameters);

struct SortSchedule {
  Schedule schedule;  // has no loops: lower/sort/ makes them
  SortParameters parameters;
};

SortSchedule schedule_sort(Group group, const plan::Target& target);

}  // namespace surefuse::schedule
