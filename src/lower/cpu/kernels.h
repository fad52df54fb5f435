// A CPU's products and attention become kernel IR, in which a block is one thread's tile.
#pragma once

#include "lower/kernel_memo.h"
#include "schedule/cpu/attention.h"
#include "schedule/cpu/product.h"

namespace surefuse::lower {

LoweredKernel build_cpu_product(const schedule::CpuProductSchedule& product, const plan::Target& target,
                                const plan::MathOptions& math);
LoweredKernel build_cpu_attention(const schedule::CpuAttentionSchedule& attention, const plan::Target& target,
                                  const plan::MathOptions& math);

}  // namespace surefuse::lower
