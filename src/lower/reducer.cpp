#include "lower/reducer.h"

#include <algorithm>
#include <limits>
#include <numbers>

#include "graph/extreme.h"

namespace surefuse::lower {

Reducer::Reducer(Context& context, std::vector<NodeId> reductions)
    : context_(context), builder_(context.builder), reductions_(std::move(reductions)) {}

State Reducer::identity(const fuse::Node& node) const {
  const std::vector<DType> dtypes = fuse::state_dtypes(node);
  switch (node.op) {
    case Op::ArgMax:
    case Op::ArgMin:
      // It wins only if every element ties with it, and then the first is the answer.
      return {builder_.constant(graph::extreme(node.dtype, node.op == Op::ArgMin)),
              builder_.integer(dtypes[1], 0)};
    case Op::SumExp:
      return {builder_.real(node.dtype, std::numeric_limits<float>::lowest()), builder_.real(node.dtype, 0)};
    case Op::Welford: return State(dtypes.size(), builder_.real(node.dtype, 0));
    default: return {builder_.constant(graph::identity_of(node.op, node.dtype))};
  }
}

State Reducer::identity() const {
  State all;
  for (const NodeId reduction : reductions_) {
    const State own = identity(context_.group[reduction]);
    all.insert(all.end(), own.begin(), own.end());
  }
  return all;
}

Value Reducer::multiply_add(Value a, Value b, Value c) const {
  if (context_.math.fma) return builder_.apply(Op::Fma, {a, b, c});
  return builder_.apply(Op::Add, {builder_.apply(Op::Mul, {a, b}), c});
}

/// The quotient weighs a correction, so its last bit hardly counts.
Value Reducer::share_of(Value part, Value count) const {
  const plan::Accuracy accuracy = context_.math.portable ? plan::Accuracy::Portable : plan::Accuracy::Full;
  return builder_.apply(Op::Div, builder_.type_of(count).dtype, {part, count}, accuracy);
}

/// A NaN beats any number, and of equals the earlier wins.
State Reducer::merge_extremes(Op op, Part a, Part b) const {
  Value beats = builder_.apply(Op::Less, op == Op::ArgMax ? State{b[0], a[0]} : State{a[0], b[0]});
  Value ties = builder_.apply(Op::Equal, {a[0], b[0]});
  if (graph::is_float(builder_.type_of(a[0]).dtype)) {
    const Value is_nan = builder_.apply(Op::NotEqual, {a[0], a[0]});
    beats = builder_.apply(Op::Or, {beats, builder_.both(is_nan, builder_.apply(Op::Equal, {b[0], b[0]}))});
    ties = builder_.apply(Op::Or, {ties, is_nan});
  }
  const Value wins =
      builder_.apply(Op::Or, {beats, builder_.both(ties, builder_.apply(Op::Less, {a[1], b[1]}))});
  return {builder_.where(wins, a[0], b[0]), builder_.where(wins, a[1], b[1])};
}

/// The same where `later` is known to come later, so that a tie needs no test.
State Reducer::step_extremes(Op op, Part state, Part later) const {
  const State sides = op == Op::ArgMax ? State{later[0], state[0]} : State{state[0], later[0]};
  Value wins = builder_.apply(Op::Not, {builder_.apply(Op::LessEqual, sides)});
  if (graph::is_float(builder_.type_of(state[0]).dtype))
    wins = builder_.both(wins, builder_.apply(Op::Equal, {state[0], state[0]}));
  return {builder_.where(wins, later[0], state[0]), builder_.where(wins, later[1], state[1])};
}

/// The state whose mean is `from + shift`. What the addition rounds away becomes the low part.
State Reducer::moved_mean(Value from, Value shift, Value m2, Value count) const {
  const Value mean = builder_.apply(Op::Add, {from, shift});
  return {mean, m2, count, builder_.apply(Op::Sub, {shift, builder_.apply(Op::Sub, {mean, from})})};
}

/// Chan's update. It starts from the side with more elements, or else the lower mean.
State Reducer::merge_moments(const Moments& a, const Moments& b) const {
  const DType dtype = builder_.type_of(a.mean).dtype;
  const Value zero = builder_.real(dtype, 0);
  const Value high_gap = builder_.apply(Op::Sub, {b.mean, a.mean});
  const Value gap = builder_.apply(Op::Add, {high_gap, builder_.apply(Op::Sub, {b.low, a.low})});
  const Value b_has_more = builder_.apply(Op::Less, {a.count, b.count});
  const Value ties = builder_.apply(Op::Equal, {a.mean, b.mean});
  const Value b_starts_lower = builder_.apply(Op::Less, {builder_.where(ties, gap, high_gap), zero});
  const Value b_is_lower = builder_.both(builder_.apply(Op::Equal, {a.count, b.count}), b_starts_lower);
  const Value from_b = builder_.apply(Op::Or, {b_has_more, b_is_lower});
  const Value fewer = builder_.where(b_has_more, a.count, b.count);
  const Value more = builder_.where(b_has_more, b.count, a.count);

  const Value count = builder_.apply(Op::Add, {a.count, b.count});
  const Value share = share_of(fewer, builder_.apply(Op::Maximum, {count, builder_.real(dtype, 1)}));
  const Value onward = builder_.where(from_b, builder_.apply(Op::Neg, {gap}), gap);
  const Value is_alone = builder_.apply(Op::Equal, {fewer, zero});
  const Value distance = builder_.where(is_alone, zero, onward);
  const Value weighted = builder_.apply(Op::Mul, {distance, builder_.apply(Op::Mul, {more, share})});
  const Value m2 = multiply_add(distance, weighted, builder_.apply(Op::Add, {a.m2, b.m2}));
  const Value start = builder_.where(from_b, b.mean, a.mean);
  const Value start_low = builder_.where(from_b, b.low, a.low);
  State merged = moved_mean(start, multiply_add(distance, share, start_low), m2, count);
  // The two parts could otherwise be shared out anew, and padding would show.
  merged.front() = builder_.where(is_alone, start, merged.front());
  merged.back() = builder_.where(is_alone, start_low, merged.back());
  return merged;
}

/// Welford's update. The lanes of a vector mostly share their count, and so one division.
State Reducer::step_moments(const Moments& state, Value x) const {
  const Value one = builder_.real(builder_.type_of(x).dtype, 1);
  const Value count = builder_.apply(Op::Add, {state.count, one});
  const Value share = share_of(one, count);
  const Value distance = builder_.apply(Op::Sub, {builder_.apply(Op::Sub, {x, state.mean}), state.low});
  const Value weighted = builder_.apply(Op::Mul, {distance, builder_.apply(Op::Sub, {one, share})});
  const Value m2 = multiply_add(distance, weighted, state.m2);
  return moved_mean(state.mean, multiply_add(distance, share, state.low), m2, count);
}

/// Only the sum with the lower maximum is scaled, so one exponential serves.
State Reducer::merge_exponentials(Part a, Part b) const {
  const Value rise = builder_.apply(Op::Sub, {b[0], a[0]});
  const Value exponent = builder_.apply(
      Op::Mul, {builder_.apply(Op::Abs, {rise}), builder_.real(DType::F32, -std::numbers::log2e)});
  const Value scale = builder_.apply(Op::Exp2, DType::F32, {exponent}, plan::Accuracy::Flushing);
  const Value rises = builder_.apply(Op::Less, {a[0], b[0]});
  const Value maximum = builder_.apply(Op::Maximum, {a[0], b[0]});
  const Value b_scaled = multiply_add(b[1], scale, a[1]);
  return {maximum, builder_.where(rises, multiply_add(a[1], scale, b[1]), b_scaled)};
}

/// log(exp(a) + exp(b)). Equal infinities have no difference. Under default math, a scan of f32 keeps only
/// its total in f64.
Value Reducer::add_logarithms(Value a, Value b, plan::Accuracy accuracy) const {
  const DType dtype = accuracy == plan::Accuracy::Portable ? DType::F64 : DType::F32;
  const Value distance = builder_.apply(Op::Abs, {builder_.cast(builder_.apply(Op::Sub, {a, b}), dtype)});
  const Value zero = builder_.real(dtype, 0);
  const Value exponent =
      builder_.apply(Op::Neg, {builder_.where(builder_.apply(Op::Equal, {a, b}), zero, distance)});
  const Value excess =
      builder_.apply(Op::Log1p, dtype, {builder_.apply(Op::Exp, dtype, {exponent}, accuracy)}, accuracy);
  // A NaN comes through the excess.
  const Value greater = builder_.where(builder_.apply(Op::Less, {a, b}), b, a);
  return builder_.apply(Op::Add, {greater, builder_.cast(excess, DType::F64)});
}

State Reducer::merge(const fuse::Node& node, Part a, Part b) const {
  if (node.op == Op::SumExp) return merge_exponentials(a, b);
  if (node.op == Op::Welford) return merge_moments(Moments(a), Moments(b));
  if (node.op == Op::ArgMax || node.op == Op::ArgMin) return merge_extremes(node.op, a, b);
  if (node.op == Op::Logcumsumexp) return {add_logarithms(a[0], b[0], node.accuracy)};
  return {builder_.apply(graph::combiner_of(node.op), {a[0], b[0]})};
}

State Reducer::merge(const State& a, const State& b) const {
  State all;
  for (const NodeId reduction : reductions_) {
    const State own =
        merge(context_.group[reduction], Part(a).subspan(all.size()), Part(b).subspan(all.size()));
    all.insert(all.end(), own.begin(), own.end());
  }
  return all;
}

State Reducer::step(const State& state, const State& operands) const {
  const fuse::Node& node = context_.group[reductions_.front()];
  if (node.op == Op::SumExp && !node.merges)
    return merge(node, state, State{operands[0], builder_.real(node.dtype, 1)});
  // Magnitudes and their NaNs are in the order of their bits, which a CPU compares in one instruction and not
  // six.
  const fuse::Node& operand = context_.group[node.operands.front()];
  if (node.op == Op::Max && node.dtype == DType::F32 && operand.op == Op::Abs && !context_.target.is_gpu()) {
    const auto bits = [&](Value x) {
      return builder_.apply(Op::Bitcast, DType::I32, {x}, plan::Accuracy::Portable);
    };
    const Value greater = builder_.apply(Op::Maximum, {bits(state[0]), bits(operands[0])});
    return {builder_.apply(Op::Bitcast, DType::F32, {greater}, plan::Accuracy::Portable)};
  }
  const bool steps_forward = !node.merges && !context_.schedule.has_free_loops &&
                             std::is_sorted(node.reduced.begin(), node.reduced.end());
  if ((node.op == Op::ArgMax || node.op == Op::ArgMin) && steps_forward)
    return step_extremes(node.op, state, operands);
  return node.op == Op::Welford && !node.merges ? step_moments(Moments(state), operands[0])
                                                : merge(node, state, operands);
}

}  // namespace surefuse::lower
