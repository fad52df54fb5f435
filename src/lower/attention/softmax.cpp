#include "lower/attention/softmax.h"

#include <cmath>
#include <numbers>

namespace surefuse::lower {

Softmax::State Softmax::nothing_seen() {
  return {builder_.real(DType::F32, -HUGE_VAL), builder_.real(DType::F32, 0)};
}

Value Softmax::exp2(Value exponent) {
  return builder_.apply(Op::Exp2, DType::F32, {exponent}, plan::Accuracy::Flushing);
}

Value Softmax::shift(Value peak) {
  const State nothing = nothing_seen();
  return builder_.where(builder_.apply(Op::Equal, {peak, nothing.peak}), nothing.total, peak);
}

Softmax::Merged Softmax::merge(const State& earlier, const State& later) {
  Merged merged{{builder_.apply(Op::Maximum, {earlier.peak, later.peak})}};
  merged.earlier = exp2(builder_.apply(Op::Sub, {earlier.peak, shift(merged.state.peak)}));
  merged.later = exp2(builder_.apply(Op::Sub, {later.peak, shift(merged.state.peak)}));
  merged.state.total = merge_sums(merged, earlier.total, later.total);
  return merged;
}

Value Softmax::merge_sums(const Merged& merged, Value earlier, Value later) {
  return builder_.apply(Op::Fma, {later, merged.later, builder_.apply(Op::Mul, {earlier, merged.earlier})});
}

Value Softmax::normalizer(const State& state) {
  const Value zero = builder_.real(DType::F32, 0);
  const Value inverse = builder_.apply(Op::Div, DType::F32, {builder_.real(DType::F32, 1), state.total},
                                       plan::Accuracy::CoarseBesideOne);
  return builder_.where(builder_.apply(Op::Equal, {state.total, zero}), zero, inverse);
}

Value Softmax::log_sum(const State& state) {
  const Value logarithm = builder_.apply(Op::Log2, DType::F32, {state.total}, plan::Accuracy::Coarse);
  const Value in_base_two = builder_.apply(Op::Add, {state.peak, logarithm});
  return builder_.apply(Op::Mul, {in_base_two, builder_.real(DType::F32, std::numbers::ln2)});
}

}  // namespace surefuse::lower
