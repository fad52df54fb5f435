// How a CPU cuts a pass of attention into tiles. A tile's rows are the lanes of its vectors, so a softmax
// needs no sum across lanes, and a block's weights are already the panel of the next product.
#pragma once

#include <vector>

#include "schedule/attention.h"
#include "schedule/cpu/panel.h"

namespace surefuse::schedule {

struct CpuAttentionSchedule {
  Schedule schedule;               // has no loops: lower/cpu/ makes them
  AttentionParameters parameters;  // only the pass and the tile's sizes
  std::vector<PanelSource> resident;
};

CpuAttentionSchedule schedule_cpu_attention(Group group);

}  // namespace surefuse::schedule
