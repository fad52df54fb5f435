// Stable sorts of integers, as the passes of sort_pass.h.
#pragma once

#include "plan/composition.h"
#include "plan/sort_pass.h"
#include "plan/target.h"

namespace surefuse::plan {

/// What the steps may be chosen for. Under portable math all targets take the same ones.
struct Hardware {
  Hardware(const Target& target, const MathOptions& math)
      : is_cpu(is_tuned_for_cpu(target, math)),
        has_radix_sort(target.kind == Target::Kind::Cuda && target.shared_bytes >= kRadixSharedBytes &&
                       !math.portable) {}

  bool is_cpu;
  bool has_radix_sort;  // it needs votes within a warp
};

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
Sorted sort_keys(Composition& in, const Keys& keys, const graph::Expr& count, Hardware hardware);

}  // namespace surefuse::plan
