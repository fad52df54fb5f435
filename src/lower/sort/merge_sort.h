// The kernels of a merge sort: one that sorts tiles, and one that merges pairs of sorted runs.
#pragma once

#include "lower/kernel_memo.h"
#include "plan/math.h"
#include "schedule/sort.h"

namespace surefuse::lower {

LoweredKernel build_sort(const schedule::SortSchedule& sort, const plan::Target& target,
                         const plan::MathOptions& math);

}  // namespace surefuse::lower
