// Loads whose lanes lie a fixed distance apart.
#pragma once

#include "lower/kernel.h"

namespace surefuse::emit {

/// Gives each unmasked `Load` from `first + stride * lane` the scalar operands (first, none, stride). A CPU
/// would otherwise compute the offsets in a vector, and then take that apart.
ir::Kernel find_strided_loads(ir::Kernel kernel);

}  // namespace surefuse::emit
