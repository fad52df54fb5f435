// What the printer must know of each instruction's users before it prints the instruction.
#pragma once

#include <vector>

#include "lower/kernel.h"

namespace surefuse::emit {

struct Usage {
  bool live = false;          // it has an effect on memory, or leads to one
  bool foldable = false;      // it has one user, and may as well be evaluated where that is
  bool may_overflow = false;  // integer arithmetic on data, which must wrap; that on indices always fits
};

/// One for each of `kernel.instructions`.
std::vector<Usage> analyze_usage(const ir::Kernel& kernel);

}  // namespace surefuse::emit
