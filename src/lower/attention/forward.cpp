// The forward pass of one tile. Keys come in blocks, counted from the origin; a segment of blocks starts from
// a fresh maximum and sum; and segments are merged from left to right. A hidden key changes nothing.
#include <cmath>

#include "lower/attention/consumer.h"
#include "lower/attention/softmax.h"

namespace surefuse::lower {
namespace {

constexpr int kKeys = 0;
constexpr int kValues = 1;

class Forward {
 public:
  Forward(RowConsumer& consumer, const RowTile& tile) : consumer_(consumer), tile_(tile) {}

  void run() {
    sums_.fill(softmax_.nothing_seen().total);
    peaks_.fill(softmax_.nothing_seen().peak);
    totals_.fill(softmax_.nothing_seen().total);
    const Span span = walk_.span_of(tile_);
    block_at_ = consumer_.take_blocks(span);
    walk_.when(span.count - 1, [&] {
      consumer_.with_rows([&] {
        parameters_.merges_segments ? take_segments(span) : take_segment(span.first, span.count, {});
      });
    });

    const std::array states{state_of(0), state_of(1)};
    if (parameters_.pass == graph::AttentionPass::Segments) {
      consumer_.store_matrix(tile_, 0, sums_, fuse::kValueDepthAxis, {kNone, kNone});
      consumer_.store_numbers(tile_, 1, {states[0].peak, states[1].peak});
      return consumer_.store_numbers(tile_, 2, {states[0].total, states[1].total});
    }
    consumer_.store_matrix(tile_, 0, sums_, fuse::kValueDepthAxis,
                           {softmax_.normalizer(states[0]), softmax_.normalizer(states[1])});
    consumer_.store_numbers(tile_, 1, {softmax_.log_sum(states[0]), softmax_.log_sum(states[1])});
  }

 private:
  using Merges = std::array<Softmax::Merged, 2>;

  Softmax::State state_of(int row) const { return {peaks_.get(row), totals_.get(row)}; }

  /// The sums of the earlier segments wait in shared memory, since the registers are full.
  void take_segments(const Span& span) {
    const int in_segment = plan::kSegmentKeys / parameters_.columns;
    const Expr thread = walk_.thread_among(0, parameters_.consumer_threads());
    const auto place = [&](const Expr& index) {
      return walk_.indexer.address(
          (index * parameters_.consumer_threads() + thread) * kPair + walk_.indexer.lane(kPair), kNone,
          kPair);
    };
    const Expr first = walk_.named(graph::floor_div(span.first, in_segment));
    const Expr end = walk_.named(span.first + span.count);
    walk_.loop(graph::ceil_div(end, in_segment) - first, "segment", [&](const Expr& number) {
      walk_.when(number - 1, [&] {
        consumer_.for_each_pair(parameters_.value_depth, [&](int, const Expr& index) {
          walk_.context.store(walk_.merged_sums, place(index), sums_.get(index));
          sums_.set(index, softmax_.nothing_seen().total);
        });
      });
      const Expr begin = walk_.named(graph::maximum(span.first, (first + number) * in_segment));
      const Expr count = walk_.named(graph::minimum(end, (first + number + 1) * in_segment) - begin);
      take_segment(begin, count, [&](const Merges& merges) {
        walk_.when(number - 1, [&] {
          consumer_.for_each_pair(parameters_.value_depth, [&](int row, const Expr& index) {
            const Value earlier = walk_.context.load(walk_.merged_sums, place(index), builder_.depth());
            sums_.set(index, softmax_.merge_sums(merges[row], earlier, sums_.get(index)));
          });
        });
      });
    });
  }

  /// The exponentials of one block are taken while the values of the block before it are being added.
  void take_segment(const Expr& first, const Expr& count,
                    const std::function<void(const Merges&)>& merge_sums) {
    const Registers peaks(walk_.context, "segment_peaks", {DType::F32}, 2);
    const Registers totals(walk_.context, "segment_totals", {DType::F32, kPair}, 2);
    const Registers weights = consumer_.fragments("weights", parameters_.columns, consumer_.narrow_dtype());
    peaks.fill(softmax_.nothing_seen().peak);
    totals.fill(softmax_.nothing_seen().total);
    const auto add_values = [&](const Block& block) {
      consumer_.await_stream(kValues, block);
      consumer_.start_mixing(sums_, weights, kValues, block);
    };
    const auto finish_values = [&](const Block& block) {
      consumer_.await_products(0, {&sums_, &weights});
      consumer_.release_stream(kValues, block);
    };
    const auto take_block = [&](const Block& block, const Block* before) {
      const Registers scores = consumer_.fragments("scores", parameters_.columns);
      consumer_.await_stream(kKeys, block);
      consumer_.start_scores(scores, kKeys, block);
      if (before != nullptr) add_values(*before);
      consumer_.await_products(before != nullptr ? 1 : 0, {&scores});
      consumer_.release_stream(kKeys, block);
      const ByRow rescale = exponentiate(block, scores, peaks, totals);
      if (before != nullptr) {
        finish_values(*before);
        consumer_.for_each_pair(parameters_.value_depth, [&](int row, const Expr& index) {
          sums_.set(index, builder_.apply(Op::Mul, {sums_.get(index), rescale[row]}));
        });
      }
      consumer_.for_each_pair(parameters_.columns, [&](int, const Expr& index) {
        weights.set(index, builder_.cast(scores.get(index), consumer_.narrow_dtype()));
      });
    };

    take_block(block_at_(first), nullptr);
    walk_.loop(count - 1, "block", [&](const Expr& number) {
      const Block before = block_at_(first + number);
      take_block(block_at_(first + number + 1), &before);
    });
    const Block last = block_at_(first + count - 1);
    add_values(last);
    finish_values(last);

    Merges merges;
    for (const int row : {0, 1}) {
      Softmax::State state{peaks.get(row), consumer_.fold_row(Op::Add, totals.get(row))};
      if (merge_sums) state = (merges[row] = softmax_.merge(state_of(row), state)).state;
      peaks_.set(row, state.peak);
      totals_.set(row, state.total);
    }
    if (merge_sums) merge_sums(merges);
  }

  /// Turns the products into weights, and gives what the earlier ones must be multiplied by.
  ByRow exponentiate(const Block& block, const Registers& scores, const Registers& peaks,
                     const Registers& totals) {
    consumer_.for_each_score(tile_, block, [&](const RowConsumer::Pair& pair) {
      const Value product = scores.get(pair.index);
      const Value exponent = consumer_.exponent(consumer_.capped(product, pair.values), pair.values);
      if (exponent != product) scores.set(pair.index, exponent);
    });
    consumer_.hide(tile_, block, scores, -HUGE_VAL);

    const Registers greatest(walk_.context, "greatest", {DType::F32, kPair}, 2);
    greatest.fill(softmax_.nothing_seen().peak);
    consumer_.for_each_pair(parameters_.columns, [&](int row, const Expr& index) {
      const Value so_far = greatest.get(row);
      greatest.set(row, builder_.apply(Op::Maximum, {so_far, scores.get(index)}));
    });
    const Value factor = consumer_.exponent_factor(tile_);
    ByRow rescale{};
    ByRow minus_shift{};
    for (const int row : {0, 1}) {
      const Value before = peaks.get(row);
      const Value of_block =
          builder_.apply(Op::Mul, {consumer_.fold_row(Op::Maximum, greatest.get(row)), factor});
      const Value peak = builder_.apply(Op::Maximum, {before, of_block});
      peaks.set(row, peak);
      minus_shift[row] = builder_.apply(Op::Neg, {softmax_.shift(peak)});
      rescale[row] =
          builder_.named(softmax_.exp2(builder_.apply(Op::Add, {before, minus_shift[row]})), "rescale");
      totals.set(row, builder_.apply(Op::Mul, {totals.get(row), rescale[row]}));
    }
    consumer_.for_each_score(tile_, block, [&](const RowConsumer::Pair& pair) {
      const Value weight =
          softmax_.exp2(builder_.apply(Op::Fma, {scores.get(pair.index), factor, minus_shift[pair.row]}));
      totals.set(pair.row, builder_.apply(Op::Add, {totals.get(pair.row), weight}));
      scores.set(pair.index, consumer_.kept(weight, pair.values));
    });
    return rescale;
  }

  RowConsumer& consumer_;
  const RowTile& tile_;
  Walk& walk_ = consumer_.walk;
  Builder& builder_ = walk_.builder;
  const schedule::AttentionParameters& parameters_ = walk_.parameters;
  Softmax softmax_{builder_};
  const Registers sums_ = consumer_.fragments("sums", parameters_.value_depth);
  // Of the segments so far, for each row.
  const Registers peaks_{walk_.context, "peaks", {DType::F32}, 2};
  const Registers totals_{walk_.context, "totals", {DType::F32}, 2};
  std::function<Block(const Expr&)> block_at_;
};

}  // namespace

void consume_forward(RowConsumer& consumer, const RowTile& tile) { Forward(consumer, tile).run(); }

}  // namespace surefuse::lower
