// Stable sorts of integers, in terms of `Op::MergeSort`.
#pragma once

#include "plan/composition.h"

namespace surefuse::plan {

/// Signed integers that fit in `bits`. They are i32 if that is wide enough, and otherwise i64.
struct Keys {
  graph::Value value;
  int bits = 0;
};

struct Sorted {
  graph::Value keys;
  graph::Value positions;  // i32 or i64
};

/// The `count` least along the last axis, in ascending order.
Sorted sort_keys(Composition& in, const Keys& keys, const graph::Expr& count, bool is_for_cpu);

}  // namespace surefuse::plan
