// Elementwise kernels that read along one axis and write along another. They work tile by tile, so that both
// sides use whole cache lines; the crosswise loads and stores pass through a buffer.
#pragma once

#include "schedule/scheduler.h"

namespace surefuse::schedule {

struct TransposeParameters {
  AxisId read_axis = 0;     // along which the crosswise accesses are contiguous
  std::int64_t height = 1;  // of a tile, along that axis
  std::int64_t width = 1;   // along the fastest
  std::int64_t read_vector = 1;
  std::int64_t write_vector = 1;
  std::int64_t threads = 1;
  int read_axes = 1;  // how many a tile's height walks as one, ending with `read_axis`
};

Choice<TransposeParameters> choose_transpose(const Group& group, const SizeClass& sizes,
                                             const Machine& machine);
void apply(const TransposeParameters& parameters, Schedule& schedule, const plan::Target& target);
std::string describe(const TransposeParameters& parameters);

}  // namespace surefuse::schedule
