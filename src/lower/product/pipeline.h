// A schedule of matrix products becomes kernel IR: one pipeline, whose roles meet only at its mbarriers.
#pragma once

#include <cstdint>

#include "lower/kernel_memo.h"
#include "schedule/product/parameters.h"

namespace surefuse::lower {

LoweredKernel build_pipeline(const schedule::ProductSchedule& product, const plan::Target& target,
                             const plan::MathOptions& math);

/// For a GPU that has no pipeline.
LoweredKernel build_plain_product(const schedule::Schedule& schedule, const plan::Target& target,
                                  const plan::MathOptions& math);

/// How many roundings to nearest would err as much as a result can, at the sizes of this call.
std::int64_t rounding_depth(const fuse::Group& group, plan::Multiplier multiplier);

}  // namespace surefuse::lower
