// The arithmetic of reductions. Merging is commutative to the last bit, so both threads of a pair get the
// same result; and merging with the identity changes nothing, so padding does not show.
#pragma once

#include <span>
#include <vector>

#include "lower/context.h"

namespace surefuse::lower {

/// The parts of Welford's state. The mean is the sum of two floats, since one cannot follow a small spread.
struct Moments {
  static constexpr int kCount = 2;

  explicit Moments(std::span<const Value> state)
      : mean(state[0]), m2(state[1]), count(state[kCount]), low(state[graph::kLowPartOfMean]) {}

  Value mean;
  Value m2;
  Value count;
  Value low;
};

/// One reduction, or several side by side with their states one after the other.
class Reducer {
 public:
  Reducer(Context& context, std::vector<NodeId> reductions);

  State identity() const;
  State merge(const State& a, const State& b) const;
  /// Takes in a lone reduction's operands.
  State step(const State& state, const State& operands) const;

 private:
  using Part = std::span<const Value>;

  State identity(const fuse::Node& node) const;
  State merge(const fuse::Node& node, Part a, Part b) const;
  State merge_extremes(Op op, Part a, Part b) const;
  State step_extremes(Op op, Part state, Part later) const;
  Value add_logarithms(Value a, Value b, plan::Accuracy accuracy) const;
  State merge_exponentials(Part a, Part b) const;
  State merge_moments(const Moments& a, const Moments& b) const;
  State step_moments(const Moments& state, Value x) const;
  State moved_mean(Value from, Value shift, Value m2, Value count) const;
  Value share_of(Value part, Value count) const;
  Value multiply_add(Value a, Value b, Value c) const;

  Context& context_;
  Builder& builder_;
  std::vector<NodeId> reductions_;
};

}  // namespace surefuse::lower
