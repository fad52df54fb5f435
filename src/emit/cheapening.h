// Cheaper forms of the operations for which a CPU has no instruction.
#pragma once

#include "lower/kernel.h"

namespace surefuse::emit {

/// Changes no number, and no NaN whose bits are promised:
/// - A rounding to bf16 that is widened again stays in f32, and one of a value that is a bf16 already is a
/// shift.
/// - A maximum or minimum with a constant is one comparison.
ir::Kernel cheapen_for_cpu(ir::Kernel kernel);

}  // namespace surefuse::emit
