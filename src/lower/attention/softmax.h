// The arithmetic of a running softmax. A tile that takes its segments in turn, and the kernel that merges
// those of several SMs, share it to the bit.
#pragma once

#include "lower/builder.h"

namespace surefuse::lower {

class Softmax {
 public:
  explicit Softmax(Builder& builder) : builder_(builder) {}

  /// What a query has seen: its greatest exponent of 2, and the sum of its weights relative to that.
  struct State {
    Value peak = kNone;
    Value total = kNone;
  };
  struct Merged {
    State state;
    // What the weighted values of each side are multiplied by.
    Value earlier = kNone;
    Value later = kNone;
  };

  State nothing_seen();
  Value exp2(Value exponent);
  /// What is taken from each exponent: the peak, unless nothing has been seen.
  Value shift(Value peak);
  Merged merge(const State& earlier, const State& later);
  Value merge_sums(const Merged& merged, Value earlier, Value later);
  /// What turns the weighted values into the result. That is zero for a query that sees no key.
  Value normalizer(const State& state);
  Value log_sum(const State& state);

 private:
  Builder& builder_;
};

}  // namespace surefuse::lower
