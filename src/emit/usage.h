// What the printer must know of each instruction's users before it prints the instruction.
#pragma once

#include <vector>

#include "lower/kernel.h"

namespace surefuse::emit {

struct Usage {
  bool live = false;      // it has an effect on memory, or leads to one
  bool foldable = false;  // it has one user, and may as well be evaluated where that is
  /// Integer arithmetic on data, which must wrap. The size class bounds every term of an index in range, and
  /// one out of range is masked.
  bool may_overflow = false;
};

/// One for each of `kernel.instructions`.
std::vector<Usage> analyze_usage(const ir::Kernel& kernel);

}  // namespace surefuse::emit
