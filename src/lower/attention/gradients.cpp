// The backward passes of one tile. Each result has one owner, which adds its terms in order, so there are no
// atomics. The price is that both passes compute the weights again.
#include <cmath>

#include "lower/attention/consumer.h"
#include "lower/attention/softmax.h"

namespace surefuse::lower {
namespace {

// Of the resident operands and of the streamed ones.
constexpr int kWithKeyDepth = 0;
constexpr int kWithValueDepth = 1;

class Gradient {
 public:
  Gradient(RowConsumer& consumer, const RowTile& tile) : consumer_(consumer), tile_(tile) {}

  void run() {
    sums_.push_back(consumer_.fragments("sums", parameters_.key_depth));
    if (parameters_.is_by_key()) sums_.push_back(consumer_.fragments("value_sums", parameters_.value_depth));
    for (const Registers& sums : sums_) sums.fill(builder_.real(DType::F32, 0));
    consumer_.with_rows([&] {
      walk_.for_each_head(tile_, [&](const RowTile& head) {
        const Span span = walk_.span_of(head);
        const auto block_at = consumer_.take_blocks(span);
        walk_.loop(span.count, "block",
                   [&](const Expr& number) { take_block(head, block_at(span.first + number)); });
      });
    });
    const Coordinates at = walk_.point(tile_, {});
    Values values(walk_.context, walk_.sources, at);
    Value scale = values.use(walk_.operand(graph::kScale));
    if (consumer_.has_cap()) scale = builder_.apply(Op::Mul, {scale, values.use(walk_.operand(graph::kCap))});
    consumer_.store_matrix(tile_, 0, sums_[0], fuse::kKeyDepthAxis, {scale, scale});
    if (parameters_.is_by_key())
      consumer_.store_matrix(tile_, 1, sums_[1], fuse::kValueDepthAxis, {kNone, kNone});
  }

 private:
  Value weight_of(Value capped, Value factor, Values& values) {
    const Value shift = builder_.apply(
        Op::Mul, {values.use(walk_.operand(graph::kLogSum)), builder_.real(DType::F32, -kLog2E)});
    Value exponent = builder_.apply(Op::Fma, {consumer_.exponent(capped, values), factor, shift});
    // Beside a huge bias, rounding may leave the sum under one of its terms.
    if (consumer_.has_bias())
      exponent = builder_.apply(Op::Minimum, {exponent, builder_.real(DType::F32, 0)});
    return Softmax(builder_).exp2(exponent);
  }

  /// The weight, and that times the slope of the tanh, which is minus infinity where the key is hidden.
  std::pair<Value, Value> weights_under_cap(Value tanh, Value factor, Values& values) {
    const Value is_hidden = builder_.apply(Op::Equal, {tanh, builder_.real(DType::F32, -HUGE_VAL)});
    const Value weight = weight_of(tanh, factor, values);
    const Value slope =
        builder_.apply(Op::Fma, {builder_.apply(Op::Neg, {tanh}), tanh, builder_.real(DType::F32, 1)});
    const Value zero = builder_.real(DType::F32, 0);
    return {builder_.where(is_hidden, zero, weight),
            builder_.where(is_hidden, zero, builder_.apply(Op::Mul, {weight, slope}))};
  }

  void take_block(const RowTile& tile, const Block& block) {
    const Registers weights = consumer_.fragments("weights", parameters_.columns);
    const Registers of_weights = consumer_.fragments("of_weights", parameters_.columns);
    consumer_.await_stream(kWithKeyDepth, block);
    consumer_.await_stream(kWithValueDepth, block);
    consumer_.start_scores(weights, kWithKeyDepth, block);
    consumer_.start_scores(of_weights, kWithValueDepth, block);

    consumer_.await_products(1, {&weights});
    const Value factor = consumer_.exponent_factor(tile);
    // A cap's tanh is needed for its slope too. To save registers, it stands in for the weight until then.
    const bool has_cap = consumer_.has_cap();
    consumer_.for_each_score(tile, block, [&](const RowConsumer::Pair& pair) {
      const Value capped = consumer_.capped(weights.get(pair.index), pair.values);
      weights.set(pair.index, has_cap ? capped : weight_of(capped, factor, pair.values));
    });
    consumer_.hide(tile, block, weights, has_cap ? -HUGE_VAL : 0);

    consumer_.await_products(0, {&of_weights});
    if (!parameters_.is_by_key()) consumer_.release_stream(kWithValueDepth, block);
    const DType narrow = consumer_.narrow_dtype();
    std::vector<Registers> factors{consumer_.fragments("of_scores", parameters_.columns, narrow)};
    if (parameters_.is_by_key())
      factors.push_back(consumer_.fragments("kept_weights", parameters_.columns, narrow));
    consumer_.for_each_score(tile, block, [&](const RowConsumer::Pair& pair) {
      const Value held = weights.get(pair.index);
      const auto [weight, sloped] =
          has_cap ? weights_under_cap(held, factor, pair.values) : std::pair(held, held);
      const Value of_weight = consumer_.kept(of_weights.get(pair.index), pair.values);
      const Value centered =
          builder_.apply(Op::Sub, {of_weight, pair.values.use(walk_.operand(graph::kDelta))});
      factors[0].set(pair.index, builder_.cast(builder_.apply(Op::Mul, {sloped, centered}), narrow));
      if (parameters_.is_by_key())
        factors[1].set(pair.index, builder_.cast(consumer_.kept(weight, pair.values), narrow));
    });

    std::vector<const Registers*> in_use;
    for (int operand = 0; operand < std::ssize(factors); ++operand) {
      consumer_.start_mixing(sums_[operand], factors[operand], operand, block);
      in_use.insert(in_use.end(), {&sums_[operand], &factors[operand]});
    }
    consumer_.await_products(0, in_use);
    for (int operand = 0; operand < std::ssize(factors); ++operand) consumer_.release_stream(operand, block);
  }

  RowConsumer& consumer_;
  const RowTile& tile_;
  Walk& walk_ = consumer_.walk;
  Builder& builder_ = walk_.builder;
  const schedule::AttentionParameters& parameters_ = walk_.parameters;
  std::vector<Registers> sums_;  // for each result
};

}  // namespace

void consume_gradient(RowConsumer& consumer, const RowTile& tile) { Gradient(consumer, tile).run(); }

}  // namespace surefuse::lower
