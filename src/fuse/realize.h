// Chooses which values are computed once, on their own, and which are computed again wherever they are
// needed.
#pragma once

#include <vector>

#include "fuse/context.h"

namespace surefuse::fuse {

/// For each value, whether it is realized. That alone does not store it: a realized value stays in registers
/// if its users end up in its kernel. What lies between realized values is of bounded size, which keeps
/// fusion linear.
std::vector<bool> choose_realized(const Context& context);

}  // namespace surefuse::fuse
