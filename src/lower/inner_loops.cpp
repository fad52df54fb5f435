// The values that take a loop within one element: a binary search, and a reduction over a segment.
#include "lower/tiles/tile_builder.h"
#include "lower/values.h"

namespace surefuse::lower {
namespace {

// So many terms are loaded before the first is needed.
constexpr int kTermsInFlight = 4;

}  // namespace

/// Out of range the loop takes no turn, so its loads need no masks, and can be issued together.
void Values::repeat(Value count, int unroll, const std::function<void(Values&, Value)>& body) {
  Coordinates inside = at_;
  Guards in_range;
  for (Guard& guard : inside.guards()) {
    if (guard.assumed_at != 0 || indexer_.lanes_of(guard.condition) > 1) continue;
    in_range.push_back(guard.condition);
    guard.assumed_at = builder_.depth() + 1;
  }
  const Value turns = builder_.where(indexer_.mask(in_range), count, indexer_.value(0));
  const Value turn = builder_.open_loop(indexer_.dtype(), "turn");
  Values values(context_, sources_, inside);
  body(values, turn);
  builder_.close_loop(turn, turns, unroll);
}

Value Values::search(const fuse::Node& node) {
  const NodeId counter = node.operands[0];
  const Value wanted = use(node.operands[2]);
  const Value length = indexer_.value(context_.group[counter].index);
  const Value one = indexer_.value(1);
  const Registers below(context_, "below", {indexer_.dtype()}, 1);
  below.set(0, indexer_.value(0));
  repeat(indexer_.value(node.number), 1, [&](Values& values, Value turn) {
    const Value step =
        builder_.apply(Op::ShiftRight, {indexer_.value(std::int64_t{1} << (node.number - 1)), turn});
    const Value known = below.get(0);
    const Value more = builder_.apply(Op::Minimum, {builder_.apply(Op::Add, {known, step}), length});
    values.define(counter, builder_.cast(builder_.apply(Op::Sub, {more, one}), DType::I64));
    below.set(0,
              builder_.where(builder_.apply(Op::Less, {values.use(node.operands[1]), wanted}), more, known));
  });
  return builder_.cast(below.get(0), node.dtype);
}

Value Values::reduce_segment(const fuse::Node& node) {
  int lanes = 1;
  for (const AxisId axis : schedule::axes_in(node.axes))
    lanes = std::max(lanes, indexer_.lanes_of(at_[axis]));
  const Value first = builder_.cast(use(node.operands[3]), indexer_.dtype());
  const Value count = builder_.cast(use(node.operands[4]), indexer_.dtype());
  const Value start = use(node.operands[2]);
  const Registers total(context_, "total", {node.dtype, lanes}, 1);
  total.set(0, start);

  // No load could pass a fault, so a bad index, which reads element 0, is reported after the loop.
  const Registers failed(context_, "failed", {DType::Bool, lanes}, 1);
  failed.set(0, builder_.integer(DType::Bool, 0));
  bool may_fail = false;
  repeat(count, context_.target.is_gpu() ? kTermsInFlight : 1, [&](Values& values, Value turn) {
    values.on_bad_index_ = [&](Value fails) {
      may_fail = true;
      failed.set(0, builder_.apply(Op::Or, {failed.get(0), fails}));
    };
    values.define(node.operands[0], builder_.cast(builder_.apply(Op::Add, {first, turn}), DType::I64));
    const Value term = values.use(node.operands[1]);
    total.set(0, builder_.apply(static_cast<Op>(node.number), {total.get(0), term}));
  });
  if (may_fail) {
    builder_.effect({.opcode = ir::Opcode::Fault,
                     .operands = {failed.get(0)},
                     .number = static_cast<int>(graph::Fault::Index)});
  }
  return total.get(0);
}

}  // namespace surefuse::lower
