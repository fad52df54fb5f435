// Tilings for the CPU, whose caches and prefetcher leave little to choose.
#pragma once

#include "schedule/tiling.h"
#include "schedule/work.h"

namespace surefuse::schedule {

Tiling cpu_rows(const Group& group, const SizeClass& sizes, const Work& work, const Machine& machine);
Tiling cpu_columns(const Group& group, const SizeClass& sizes, const Work& work);

}  // namespace surefuse::schedule
