// Which products and which attention get a kernel of tiles. The others are composed, which is right but slow.
#pragma once

#include <cstdint>

#include "plan/math.h"
#include "plan/target.h"
#include "surefuse/dtype.h"

namespace surefuse::plan {

bool has_tiled_products(DType dtype, const Target& target, const MathOptions& math);

/// Zero if no attention in this dtype has tiles.
std::int64_t largest_tiled_head(DType dtype, bool has_gradients, const Target& target,
                                const MathOptions& math);

}  // namespace surefuse::plan
