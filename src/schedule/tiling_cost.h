// What a tiling costs on a GPU.
#pragma once

#include "plan/cost.h"
#include "schedule/tiling.h"
#include "schedule/work.h"

namespace surefuse::schedule {

/// The trip counts that follow from a tiling.
struct Trips {
  Trips(const Work& work, const Tiling& tiling, const plan::Target& target);

  // Of one thread, in one pass over one row.
  std::int64_t chunks = 1;
  std::int64_t steps = 1;
  std::int64_t own_lanes = 1;

  std::int64_t rows = 1;     // that a thread takes in turn
  std::int64_t threads = 1;  // of a block
  std::int64_t blocks = 1;

  std::int64_t vectors() const { return chunks * steps * own_lanes; }
};

/// A compiler that has registers to spare takes about this many more than it needs.
constexpr double kUsedOverNeeded = 1.2;

/// With the registers that it needs.
plan::Footprint footprint_of(const Work& work, const Tiling& tiling, const Trips& trips,
                             const plan::Target& target);

/// The shared memory that lowering may need at worst.
std::int64_t most_shared_bytes(const Work& work, const Tiling& tiling, const Trips& trips);

plan::KernelCost cost_of(const Work& work, const Tiling& tiling, const plan::Target& target);

}  // namespace surefuse::schedule
