// The last passes over kernel IR, which put a target's cheaper instructions in the place of general ones.
#pragma once

#include "lower/kernel.h"
#include "plan/target.h"

namespace surefuse::lower {

/// Gives each unmasked `Load` from `first + stride * lane` the scalar operands (first, none, stride). A CPU
/// would otherwise compute the offsets in a vector, and then take that apart.
ir::Kernel find_strided_loads(ir::Kernel kernel);

/// Changes no number, and no NaN whose bits are promised:
/// - A rounding to bf16 that is widened again stays in f32. An exact bf16 is only shifted, or left as it is.
/// - A maximum or minimum with a constant is one comparison.
ir::Kernel simplify_for_cpu(ir::Kernel kernel);

/// Makes the f32 of half a byte, as it is or less 8, one helper's work. That is how 4-bit weights are
/// unpacked.
ir::Kernel look_up_nibbles(ir::Kernel kernel);

/// Where all lanes take the same side of a costly select, as within one part of a concatenation, computes
/// only that side. It adds instructions out of order, and so comes last.
ir::Kernel select_to_branch(ir::Kernel kernel);

/// Turns "widen, operate, round" into one operation on 16-bit vectors, for sums, products and extremes.
/// That keeps every bit: an f32 has over twice their precision, so rounding twice is as good as once.
/// Bytes become 16-bit floats directly too.
ir::Kernel pack_narrow_arithmetic(ir::Kernel kernel);

inline ir::Kernel run_peepholes(ir::Kernel kernel, const plan::Target& target) {
  if (!target.is_gpu())
    return select_to_branch(look_up_nibbles(simplify_for_cpu(find_strided_loads(std::move(kernel)))));
  return target.packs_halves ? pack_narrow_arithmetic(std::move(kernel)) : kernel;
}

}  // namespace surefuse::lower
