// Keys come in blocks, counted from the origin. Every sum is one chain in the order of the keys, to which a
// hidden key adds an exact zero. So it does not matter which other queries share the tile.
#include <cmath>

#include "lower/attention/ends.h"
#include "lower/attention/softmax.h"
#include "lower/cpu/kernels.h"
#include "lower/cpu/panel.h"

namespace surefuse::lower {
namespace {

// Of the resident operands and of the streamed ones.
constexpr int kWithKeyDepth = 0;
constexpr int kWithValueDepth = 1;

class AttentionBuilder : public TileBuilder {
 public:
  AttentionBuilder(Context& context, const schedule::CpuAttentionSchedule& attention)
      : TileBuilder(context), p_(attention.parameters), resident_sources_(attention.resident) {}

  LoweredKernel run() {
    const Expr tiles = graph::ceil_div(extent(p_.row_axis()), p_.rows);
    const Expr groups = p_.is_by_key() ? 1 : extent(fuse::kGroupAxis);
    const auto [matrix, turn] = divide(block_index(), tiles);
    const auto [heads, group] = divide(matrix, groups);
    std::tie(sequence_, head_) = divide(heads, extent(fuse::kHeadAxis), extent(fuse::kSequenceAxis));
    group_ = group;
    // From both ends in turn, so that a causal mask leaves each thread the same work.
    const auto [pair, is_late] = divide(turn, 2);
    first_row_ = named(pair + is_late * (tiles - 1 - 2 * pair), tiles, "tile") * p_.rows;

    for (const schedule::PanelSource& source : resident_sources_) {
      const auto at = [&](const Expr& row, const Expr& term) {
        return point({{p_.row_axis(), row}, {source.depth_axis, term}});
      };
      resident_.emplace_back(*this, "resident", vectors_, source.depth)
          .fill(source, {at, first_row_, 0, extent(source.depth_axis)});
    }
    p_.is_forward() ? forward() : backward();
    return finish(extent(fuse::kSequenceAxis) * extent(fuse::kHeadAxis) * groups * tiles);
  }

 private:
  struct Block {
    Expr first;  // column
    Expr columns;
    Value has_gaps = kNone;
  };
  using ScoreBody = std::function<void(const Expr& column, const Expr& vector, Values& values)>;

  NodeId operand(int position) const { return attention_.operands[position]; }
  static int depth_axis(int side) {
    return side == kWithKeyDepth ? fuse::kKeyDepthAxis : fuse::kValueDepthAxis;
  }
  int depth(int side) const { return side == kWithKeyDepth ? p_.key_depth : p_.value_depth; }
  bool is_constant(int position, double number) const {
    return is_constant_operand(context.group, position, number);
  }
  Value real(double number) { return builder.real(DType::F32, number); }
  Value exp(Value x) { return builder.apply(Op::Exp, DType::F32, {x}, plan::Accuracy::Flushing); }

  Coordinates point(const std::vector<std::pair<int, Expr>>& coordinates) const {
    Coordinates at(context.schedule.tree, indexer);
    at.bind(fuse::kSequenceAxis, sequence_, false);
    at.bind(fuse::kHeadAxis, head_, false);
    at.bind(fuse::kGroupAxis, group_, false);
    for (const auto& [axis, coordinate] : coordinates)
      at.bind(axis, indexer.simplified(coordinate), axis != p_.column_axis());
    return at;
  }
  Expr rows_of(const Expr& vector) { return first_row_ + vector * kPanelLanes + indexer.lane(kPanelLanes); }

  void for_each_vector(const std::function<void(const Expr&)>& body) { indexer.repeat(vectors_, true, body); }

  void for_each_score(const Block& block, const ScoreBody& body) {
    loop(block.columns, "column", [&](const Expr& column) {
      for_each_vector([&](const Expr& vector) {
        const Coordinates at =
            point({{p_.row_axis(), rows_of(vector)}, {p_.column_axis(), block.first + column}});
        Values values(context, sources, at);
        body(column, vector, values);
      });
    });
  }

  void update(const Panel& sums, int side, const std::function<Value(Value, const Expr&)>& change) {
    loop(depth(side), "element", [&](const Expr& element) {
      for_each_vector(
          [&](const Expr& vector) { sums.set(element, vector, change(sums.get(element, vector), vector)); });
    });
  }

  Panel zeros(int side) {
    Panel sums(*this, "sums", vectors_, depth(side));
    update(sums, side, [&](Value, const Expr&) { return real(0); });
    return sums;
  }

  /// Goes over the columns that any row sees.
  void for_each_block(const std::function<void(const Block&)>& body) {
    const Panel gaps(*this, "gaps", vectors_, 1, DType::I32);
    for_each_vector([&](const Expr& vector) {
      const Coordinates at = point({{p_.row_axis(), rows_of(vector)}});
      Values values(context, sources, at);
      const Value exists = indexer.mask(at.open_guards(fuse::axis_bit(p_.row_axis())));
      firsts_.set(0, vector,
                  builder.where(exists, values.use(operand(graph::kFirstSeen)), constant(plan::kNoKey)));
      lasts_.set(0, vector, builder.where(exists, values.use(operand(graph::kLastSeen)), constant(-1)));
      const Value has_gap =
          builder.both(exists, builder.apply(Op::Not, {values.use(operand(graph::kSeesAllBetween))}));
      gaps.set(0, vector, builder.cast(has_gap, DType::I32));
    });
    const auto fold = [&](Op op, const Panel& numbers) {
      Value all = numbers.get(0, 0);
      for (int vector = 1; vector < vectors_; ++vector)
        all = builder.apply(op, {all, numbers.get(0, vector)});
      while (builder.lanes_of(all) > 1) all = builder.apply(op, {builder.half(all, 0), builder.half(all, 1)});
      return all;
    };
    const Value has_gaps = builder.apply(Op::NotEqual, {fold(Op::Maximum, gaps), constant(0)});
    const Expr end = as_index(builder.apply(Op::Add, {fold(Op::Maximum, lasts_), constant(1)}));
    const Expr begin =
        named(graph::minimum(as_index(fold(Op::Minimum, firsts_)), end), fuse::kUnbounded, "begin");
    const Expr origin = as_index(Values(context, sources, point({})).use(operand(graph::kOrigin)));
    const Expr skipped = divide(named(graph::maximum(begin - origin, 0)), p_.columns).second;
    loop(graph::ceil_div(named(end - begin) + skipped, p_.columns), "block", [&](const Expr& number) {
      const Expr start = begin - skipped + number * p_.columns;
      const Expr first = named(graph::maximum(start, begin), fuse::kUnbounded, "first");
      body({first, named(graph::minimum(start + p_.columns, end) - first, p_.columns + 1, "columns"),
            has_gaps});
    });
  }

  /// A block of a streamed operand, in f32, with a row for each column.
  Panel fetch(int side, const Block& block) {
    Panel rows(*this, "streamed", depth(side) / kPanelLanes, p_.columns);
    loop(block.columns, "column", [&](const Expr& column) {
      indexer.repeat(depth(side) / kPanelLanes, true, [&](const Expr& vector) {
        const Coordinates at = point({{p_.column_axis(), block.first + column},
                                      {depth_axis(side), vector * kPanelLanes + indexer.lane(kPanelLanes)}});
        rows.set(column, vector,
                 builder.cast(Values(context, sources, at).use(operand(p_.streamed()[side])), DType::F32));
      });
    });
    return rows;
  }

  Panel multiply(int side, const Panel& streamed, const Block& block) {
    Panel products(*this, "scores", vectors_, p_.columns);
    resident_[side].multiply({streamed.address(), block.columns, depth(side), extent(depth_axis(side))},
                             products, 0, builder.integer(DType::Bool, 1));
    return products;
  }

  void mix(const Panel& weights, int side, const Panel& streamed, const Block& block, const Panel& sums) {
    weights.multiply({streamed.address(), extent(depth_axis(side)), 1, block.columns, depth(side)}, sums, 0,
                     builder.integer(DType::Bool, 0));
  }

  /// Turns products into scores, which are minus infinity where they are hidden. Under a cap, `slopes` gets
  /// the derivative of its tanh.
  void score(const Block& block, const Panel& scores, const Panel* slopes = nullptr) {
    for_each_score(block, [&](const Expr& column, const Expr& vector, Values& values) {
      Value score = builder.apply(Op::Mul, {scores.get(column, vector), values.use(operand(graph::kScale))});
      if (!is_constant(graph::kCap, 0)) {
        const Value tanh = builder.apply(Op::Tanh, DType::F32, {score}, plan::Accuracy::Full);
        if (slopes != nullptr)
          slopes->set(column, vector,
                      builder.apply(Op::Fma, {builder.apply(Op::Neg, {tanh}), tanh, real(1)}));
        score = builder.apply(Op::Mul, {tanh, values.use(operand(graph::kCap))});
      }
      if (!is_constant(graph::kBias, 0))
        score = builder.apply(Op::Add, {score, values.use(operand(graph::kBias))});
      const Value position = builder.cast(value(block.first + column), DType::I32);
      const Value has_begun = builder.apply(Op::LessEqual, {firsts_.get(0, vector), position});
      const Value is_seen =
          builder.both(has_begun, builder.apply(Op::LessEqual, {position, lasts_.get(0, vector)}));
      scores.set(column, vector, builder.where(is_seen, score, real(-HUGE_VAL)));
    });
    if (is_constant(graph::kSeesAllBetween, 1)) return;
    builder.branch(block.has_gaps, [&] {
      for_each_score(block, [&](const Expr& column, const Expr& vector, Values& values) {
        const Value is_seen = values.use(operand(graph::kMask));
        scores.set(column, vector, builder.where(is_seen, scores.get(column, vector), real(-HUGE_VAL)));
      });
    });
  }

  Value kept(Value weight, Values& values) {
    return is_constant(graph::kKeep, 1) ? weight
                                        : builder.apply(Op::Mul, {weight, values.use(operand(graph::kKeep))});
  }

  void forward() {
    Softmax softmax(builder);
    const Panel sums = zeros(kWithValueDepth);
    const Panel peaks(*this, "peaks", vectors_, 1);
    const Panel totals(*this, "totals", vectors_, 1);
    const Panel factors(*this, "factors", vectors_, 1);
    const auto scale_sums = [&] {
      update(sums, kWithValueDepth, [&](Value sum, const Expr& vector) {
        return builder.apply(Op::Mul, {sum, factors.get(0, vector)});
      });
    };
    for_each_vector([&](const Expr& vector) {
      peaks.set(0, vector, real(-HUGE_VAL));
      totals.set(0, vector, real(0));
    });
    for_each_block([&](const Block& block) {
      const Panel scores = multiply(kWithKeyDepth, fetch(kWithKeyDepth, block), block);
      score(block, scores);
      const Panel shifts(*this, "shifts", vectors_, 1);
      for_each_vector([&](const Expr& vector) { shifts.set(0, vector, peaks.get(0, vector)); });
      for_each_score(block, [&](const Expr& column, const Expr& vector, Values&) {
        const Value so_far = shifts.get(0, vector);
        shifts.set(0, vector, builder.apply(Op::Maximum, {so_far, scores.get(column, vector)}));
      });
      for_each_vector([&](const Expr& vector) {
        const Value peak = shifts.get(0, vector);
        const Value rescale = exp(builder.apply(Op::Sub, {peaks.get(0, vector), softmax.shift(peak)}));
        peaks.set(0, vector, peak);
        shifts.set(0, vector, softmax.shift(peak));
        factors.set(0, vector, rescale);
        totals.set(0, vector, builder.apply(Op::Mul, {totals.get(0, vector), rescale}));
      });
      scale_sums();
      for_each_score(block, [&](const Expr& column, const Expr& vector, Values& values) {
        const Value shift = shifts.get(0, vector);
        const Value weight = exp(builder.apply(Op::Sub, {scores.get(column, vector), shift}));
        totals.set(0, vector, builder.apply(Op::Add, {totals.get(0, vector), weight}));
        scores.set(column, vector, kept(weight, values));
      });
      mix(scores, kWithValueDepth, fetch(kWithValueDepth, block), block, sums);
    });

    const Registers log_sums(context, "log_sums", {DType::F32, kPanelLanes}, vectors_);
    for_each_vector([&](const Expr& vector) {
      const Value total = totals.get(0, vector);
      const Value inverse = builder.apply(Op::Div, {real(1), total});
      factors.set(0, vector, builder.where(builder.apply(Op::Equal, {total, real(0)}), real(0), inverse));
      const Value logarithm = builder.apply(Op::Log, DType::F32, {total}, plan::Accuracy::Full);
      log_sums.set(vector, builder.apply(Op::Add, {softmax.shift(peaks.get(0, vector)), logarithm}));
    });
    scale_sums();
    store(0, sums, kWithValueDepth);
    loop(graph::minimum(extent(p_.row_axis()) - first_row_, p_.rows), "row", [&](const Expr& row) {
      store_result(*this, 1, log_sums.element(row),
                   point({{p_.row_axis(), first_row_ + row}, {fuse::kValueDepthAxis, 0}}));
    });
  }

  void backward() {
    const bool has_cap = !is_constant(graph::kCap, 0);
    const Panel sums = zeros(kWithKeyDepth);
    const std::optional<Panel> value_sums =
        p_.is_by_key() ? std::optional(zeros(kWithValueDepth)) : std::nullopt;
    const auto take_block = [&](const Block& block) {
      const std::array streamed{fetch(kWithKeyDepth, block), fetch(kWithValueDepth, block)};
      const Panel weights = multiply(kWithKeyDepth, streamed[kWithKeyDepth], block);
      const Panel gradients = multiply(kWithValueDepth, streamed[kWithValueDepth], block);
      const Panel slopes(*this, "slopes", vectors_, p_.columns);
      score(block, weights, &slopes);
      for_each_score(block, [&](const Expr& column, const Expr& vector, Values& values) {
        const Value score = weights.get(column, vector);
        const Value weight = exp(builder.apply(Op::Sub, {score, values.use(operand(graph::kLogSum))}));
        const Value seen = builder.where(builder.apply(Op::Equal, {score, real(-HUGE_VAL)}), real(0), weight);
        const Value of_weight = kept(gradients.get(column, vector), values);
        Value gradient = builder.apply(
            Op::Mul, {seen, builder.apply(Op::Sub, {of_weight, values.use(operand(graph::kDelta))})});
        if (has_cap) gradient = builder.apply(Op::Mul, {gradient, slopes.get(column, vector)});
        gradients.set(column, vector, gradient);
        if (value_sums) weights.set(column, vector, kept(seen, values));
      });
      mix(gradients, kWithKeyDepth, streamed[kWithKeyDepth], block, sums);
      if (value_sums) mix(weights, kWithValueDepth, streamed[kWithValueDepth], block, *value_sums);
    };
    // The gradient of a key adds up over the query heads that share it.
    const Expr own = group_;
    loop(p_.is_by_key() ? extent(fuse::kGroupAxis) : 1, "group", [&](const Expr& group) {
      group_ = own + group;
      for_each_block(take_block);
    });
    group_ = own;

    const Coordinates at = point({});
    Values values(context, sources, at);
    Value scale = values.use(operand(graph::kScale));
    if (has_cap) scale = builder.apply(Op::Mul, {scale, values.use(operand(graph::kCap))});
    update(sums, kWithKeyDepth, [&](Value sum, const Expr&) { return builder.apply(Op::Mul, {sum, scale}); });
    store(0, sums, kWithKeyDepth);
    if (value_sums) store(1, *value_sums, kWithValueDepth);
  }

  /// Turns the sums back, so that a row's elements are lanes.
  void store(int result, const Panel& sums, int side) {
    const Expr rows = named(graph::minimum(extent(p_.row_axis()) - first_row_, p_.rows), p_.rows + 1, "rows");
    const Panel turned(*this, "turned", 1, p_.rows);
    loop(depth(side) / kPanelLanes, "vector", [&](const Expr& vector) {
      statement(TileOp::TransposeWords,
                {constant(1), turned.address(), sums.address(vector * kPanelLanes), constant(p_.rows),
                 constant(kPanelLanes), constant(p_.rows), constant(0)});
      loop(rows, "row", [&](const Expr& row) {
        store_result(*this, result, builder.cast(turned.get(row, 0), attention_.dtype),
                     point({{p_.row_axis(), first_row_ + row},
                            {depth_axis(side), vector * kPanelLanes + indexer.lane(kPanelLanes)}}));
      });
    });
  }

  const schedule::AttentionParameters& p_;
  const std::vector<schedule::PanelSource>& resident_sources_;
  const fuse::Node& attention_ = context.group[context.group.nodes_of(fuse::Node::Kind::Attention).front()];
  const int vectors_ = p_.rows / kPanelLanes;
  // What each row sees.
  const Panel firsts_{*this, "firsts", vectors_, 1, DType::I32};
  const Panel lasts_{*this, "lasts", vectors_, 1, DType::I32};
  std::vector<Panel> resident_;
  Expr sequence_;
  Expr head_;
  Expr group_;
  Expr first_row_;
};

}  // namespace

LoweredKernel build_cpu_attention(const schedule::CpuAttentionSchedule& attention, const plan::Target& target,
                                  const plan::MathOptions& math) {
  const Mapping mapping;
  Context context(attention.schedule, mapping, target, math);
  context.builder.kernel().multiplier = plan::Multiplier::Fma;
  return AttentionBuilder(context, attention).run();
}

}  // namespace surefuse::lower
