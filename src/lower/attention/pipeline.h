// A schedule of attention becomes kernel IR.
#pragma once

#include "lower/kernel_memo.h"
#include "schedule/attention.h"

namespace surefuse::lower {

LoweredKernel build_attention(const schedule::AttentionSchedule& attention, const plan::Target& target,
                              const plan::MathOptions& math);

}  // namespace surefuse::lower
