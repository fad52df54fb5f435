// Work that inlining would repeat: that of a broadcast operand for every row, and that beneath a window for
// every tap.
#pragma once

#include <vector>

#include "fuse/context.h"

namespace surefuse::fuse {

/// What recomputing is weighed against, in instructions on single elements.
struct Prices {
  double spare;  // for each evaluation, which hide behind the kernel's traffic
  double launch;
  double byte;
};

/// A warp's load of single elements, a vector apart, holds the first cache as long as these take to issue.
constexpr double kInstructionsOfLoneLoad = 20;

const Prices& prices_for(const Context& context);

/// What a value's users would make of it, were it inlined into each.
struct Repetition {
  double evaluations = 0;  // of single elements
  double copies = 0;       // of its code in one kernel
  /// All its users soon lead, element for element, into one value. So however many they are, it is computed
  /// once.
  bool is_local = false;
};

/// How long an operation takes to compile, where an addition takes 1.
int code_size_of(graph::Op op);

/// Whether a group with several copies of its code is still short enough.
bool compiles_quickly(const Group& unrolled);

/// By value. It looks through views and widening casts, as far as the first user that computes.
std::vector<Repetition> count_repetitions(const Context& context);

/// Whether a kernel of its own costs less, for a value that takes so many instructions an element.
bool is_repeated_too_often(const Context& context, ValueId value, const Repetition& repetition,
                           double instructions);

}  // namespace surefuse::fuse
