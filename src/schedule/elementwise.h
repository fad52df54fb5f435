// Kernels with no reduction: vectors along the fastest axis, and everything else flattened over the machine.
#pragma once

#include "schedule/scheduler.h"

namespace surefuse::schedule {

struct ElementwiseParameters {
  std::int64_t vector = 1;
  int row_axes = 1;  // the last axes, which vectors walk as one
  std::int64_t threads = 1;
  std::int64_t vectors_per_thread = 1;
  /// Neighbouring rows that a thread takes, which share the loads that are the same in each.
  std::int64_t rows_per_thread = 1;
};

Choice<ElementwiseParameters> choose_elementwise(const Group& group, const SizeClass& sizes,
                                                 const Machine& machine);
void apply(const ElementwiseParameters& parameters, Schedule& schedule, const plan::Target& target);
std::string describe(const ElementwiseParameters& parameters);

}  // namespace surefuse::schedule
