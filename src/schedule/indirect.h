// Kernels whose loops or destinations depend on data: searches, reductions over segments, and scatters that
// accumulate. No load is moved from where it is used.
#pragma once

#include "schedule/scheduler.h"

namespace surefuse::schedule {

struct IndirectParameters {
  std::int64_t vector = 1;
  std::int64_t threads = 1;
  std::int64_t vectors_per_thread = 1;
  int resident_threads = 0;
  std::int64_t private_elements = 0;  // of a destination that each block accumulates in shared memory
};

Choice<IndirectParameters> choose_indirect(const Group& group, const SizeClass& sizes,
                                           const Machine& machine);
void apply(const IndirectParameters& parameters, Schedule& schedule, const plan::Target& target);
std::string describe(const IndirectParameters& parameters);

}  // namespace surefuse::schedule
