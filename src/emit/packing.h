// Arithmetic on pairs of 16-bit floats, where a GPU has it.
#pragma once

#include "lower/kernel.h"

namespace surefuse::emit {

/// Turns "widen, operate, round" into one operation on 16-bit vectors, for sums, products and extremes.
/// That keeps every bit: an f32 has over twice their precision, so rounding twice is as good as once.
ir::Kernel pack_narrow_arithmetic(ir::Kernel kernel);

}  // namespace surefuse::emit
