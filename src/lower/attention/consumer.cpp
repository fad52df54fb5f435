#include "lower/attention/consumer.h"

#include "schedule/product/parameters.h"

namespace surefuse::lower {
namespace {

using ir::Opcode;
using Kind = fuse::Node::Kind;

constexpr int kWarpRows = 16;

// Stays finite in base 2, as the least number of a dtype must when it is used as a mask.
constexpr double kLeastScore = -2e38;
// A scale of zero must leave a hidden score at minus infinity.
constexpr double kLeastFactor = 1e-30;

}  // namespace

RowConsumer::RowConsumer(Walk& walk, const Expr& warp)
    : walk(walk),
      builder(walk.builder),
      parameters(walk.parameters),
      indexer_(walk.indexer),
      warp_(warp),
      tiles_taken_(walk.context, "tiles_taken", {indexer_.dtype()}, 1),
      blocks_taken_(walk.context, "blocks_taken", {indexer_.dtype()}, 1) {
  const Expr thread = walk.thread_among(0, parameters.consumer_threads());
  first_row_ = walk.named(warp * kWarpRows + graph::floor_mod(graph::floor_div(thread, kQuad), kFragment),
                          parameters.rows - kFragment, "own_row");
  in_quad_ = walk.named(graph::floor_mod(thread, kQuad), kQuad, "in_quad");
  tiles_taken_.fill(walk.value(0));
  blocks_taken_.fill(walk.value(0));
}

void RowConsumer::with_rows(const std::function<void()>& body) {
  resident_ = walk.slot_of(walk.resident, walk.advance(tiles_taken_, 1));
  walk.await(walk.resident.full, resident_.number, resident_.lap);
  body();
  walk.arrive_as_warp(walk.resident.empty, resident_.number);
}

std::function<Block(const Expr&)> RowConsumer::take_blocks(const Span& span) {
  return [this, span, before = walk.advance(blocks_taken_, span.count)](const Expr& number) {
    return Block{span.origin + number * parameters.columns,
                 walk.slot_of(walk.streams[0], before + number - span.first)};
  };
}

Registers RowConsumer::fragments(const char* name, int columns, DType dtype) {
  return {walk.context, name, {dtype, kPair}, columns / kQuad};
}

void RowConsumer::start_scores(const Registers& scores, int operand, const Block& block) {
  walk.statement(
      TileOp::Multiply,
      {walk.constant(kWarpRows), walk.constant(parameters.columns), walk.constant(1), scores.address(),
       walk.tile_in(walk.resident, operand, resident_), walk.tile_in(walk.streams[operand], 0, block.slot),
       walk.value(warp_ * kWarpRows), walk.constant(0), walk.constant(0)});
}

void RowConsumer::start_mixing(const Registers& sums, const Registers& weights, int operand,
                               const Block& block) {
  walk.statement(TileOp::MultiplyRegisters,
                 {sums.address(), weights.address(), walk.tile_in(walk.streams[operand], 0, block.slot)});
}

void RowConsumer::await_products(int pending, const std::vector<const Registers*>& results) {
  std::vector<Value> operands{walk.constant(pending)};
  for (const Registers* registers : results) operands.push_back(registers->address());
  walk.statement(TileOp::AwaitProducts, std::move(operands));
}

void RowConsumer::await_stream(int operand, const Block& block) {
  walk.await(walk.streams[operand].full, block.slot.number, block.slot.lap);
}

void RowConsumer::release_stream(int operand, const Block& block) {
  walk.arrive_as_warp(walk.streams[operand].empty, block.slot.number);
}

void RowConsumer::for_each_pair(int columns, const std::function<void(int, const Expr&)>& body) {
  indexer_.repeat(columns / kFragment, true, [&](const Expr& j) {
    for (const int row : {0, 1}) body(row, 2 * j + row);
  });
}

void RowConsumer::for_each_score(const RowTile& tile, const Block& block,
                                 const std::function<void(const Pair&)>& body) {
  for_each_pair(parameters.columns, [&](int row, const Expr& index) {
    const Expr column = kQuad * (index - row) + kPair * in_quad_ + indexer_.lane(kPair);
    const Coordinates at = walk.point(tile, {{parameters.row_axis(), row_of(tile, row)},
                                             {parameters.column_axis(), block.column + column}});
    Values values(walk.context, walk.sources, at);
    for (std::size_t i = 0; i < walk.staged.size(); ++i) {
      const Address place = indexer_.address(block.slot.number * parameters.columns + column, kNone, kPair);
      values.define(parameters.staged[i], walk.context.load(walk.staged[i], place, builder.depth()));
    }
    body({row, index, values});
  });
}

bool RowConsumer::is_constant(int operand, double number) const {
  return is_constant_operand(walk.context.group, operand, number);
}

Value RowConsumer::capped(Value product, Values& values) {
  if (!has_cap()) return product;
  const Value scaled = builder.apply(Op::Mul, {product, values.use(walk.operand(graph::kScale))});
  return builder.apply(Op::Tanh, DType::F32, {scaled}, plan::Accuracy::Coarse);
}

Value RowConsumer::exponent(Value product, Values& values) {
  const fuse::Node& scale = walk.context.group[score_factor()];
  if (has_bias()) {
    const Value score =
        builder.apply(Op::Fma, {product, values.use(score_factor()), values.use(walk.operand(graph::kBias))});
    const Value bounded = builder.apply(Op::Maximum, {score, builder.real(DType::F32, kLeastScore)});
    return builder.apply(Op::Mul, {bounded, builder.real(DType::F32, kLog2E)});
  }
  if (scale.kind == Kind::Constant && graph::Literal{scale.dtype, scale.literal}.real() > 0) return product;
  const Value sign = builder.apply(Op::CopySign, {builder.real(DType::F32, 1), values.use(score_factor())});
  return builder.apply(Op::Mul, {product, sign});
}

Value RowConsumer::exponent_factor(const RowTile& tile) {
  if (has_bias()) return builder.real(DType::F32, 1);
  const Value scale =
      builder.apply(Op::Abs, {Values(walk.context, walk.sources, walk.point(tile, {})).use(score_factor())});
  const Value factor = builder.apply(Op::Mul, {scale, builder.real(DType::F32, kLog2E)});
  return builder.named(builder.apply(Op::Maximum, {factor, builder.real(DType::F32, kLeastFactor)}),
                       "factor");
}

Value RowConsumer::kept(Value weight, Values& values) {
  return is_constant(graph::kKeep, 1)
             ? weight
             : builder.apply(Op::Mul, {weight, values.use(walk.operand(graph::kKeep))});
}

/// Most blocks lie within what a row sees, and most rows see one run of columns. Only the others read the
/// mask.
void RowConsumer::hide(const RowTile& tile, const Block& block, const Registers& scores, double fill) {
  ByRow first{};
  ByRow last{};
  Value is_inside = kNone;
  Value is_run = kNone;
  const Value start = builder.cast(walk.value(block.column), DType::I32);
  for (const int row : {0, 1}) {
    const Coordinates at = walk.point(tile, {{parameters.row_axis(), row_of(tile, row)}});
    Values values(walk.context, walk.sources, at);
    const Value exists = indexer_.mask(at.open_guards(fuse::axis_bit(parameters.row_axis())));
    const auto of_row = [&](int operand, Value otherwise) {
      return builder.where(exists, values.use(walk.operand(operand)), otherwise);
    };
    first[row] = builder.apply(Op::Sub, {of_row(graph::kFirstSeen, walk.constant(0)), start});
    last[row] = builder.apply(Op::Sub, {of_row(graph::kLastSeen, walk.constant(plan::kNoKey)), start});
    const Value starts_before = builder.apply(Op::LessEqual, {first[row], walk.constant(0)});
    const Value ends_after = builder.apply(Op::LessEqual, {walk.constant(parameters.columns - 1), last[row]});
    is_inside = builder.both(is_inside, builder.both(starts_before, ends_after));
    is_run = builder.both(is_run, of_row(graph::kSeesAllBetween, builder.integer(DType::Bool, 1)));
  }
  const auto keep_where = [&](const Expr& index, Value is_seen) {
    scores.set(index, builder.where(is_seen, scores.get(index), builder.real(DType::F32, fill)));
  };

  builder.branch(builder.apply(Op::Not, {is_inside}), [&] {
    const Value own = builder.cast(walk.value(kPair * in_quad_), DType::I32);
    for_each_pair(parameters.columns, [&](int row, const Expr& index) {
      const Value column = builder.cast(walk.value(kQuad * (index - row) + indexer_.lane(kPair)), DType::I32);
      Value is_seen = builder.apply(Op::LessEqual, {column, builder.apply(Op::Sub, {last[row], own})});
      if (!is_constant(graph::kFirstSeen, 0))
        is_seen = builder.both(
            is_seen, builder.apply(Op::LessEqual, {builder.apply(Op::Sub, {first[row], own}), column}));
      keep_where(index, is_seen);
    });
  });
  if (is_constant(graph::kSeesAllBetween, 1)) return;
  builder.branch(builder.apply(Op::Not, {is_run}), [&] {
    for_each_score(tile, block, [&](const Pair& pair) {
      keep_where(pair.index, pair.values.use(walk.operand(graph::kMask)));
    });
  });
}

Value RowConsumer::fold_row(Op op, Value pair) {
  const Value low = builder.half(pair, 0);
  Value folded = builder.apply(op, {low, builder.half(pair, 1)});
  for (const int bit : {1, 2}) {
    const Value other =
        builder.effect({Opcode::Shuffle, builder.type_of(folded), {folded, walk.constant(bit)}});
    folded = builder.apply(op, {folded, other});
  }
  return folded;
}

void RowConsumer::store_matrix(const RowTile& tile, int result, const Registers& sums, int axis,
                               const ByRow& factors) {
  const int depth = axis == fuse::kKeyDepthAxis ? parameters.key_depth : parameters.value_depth;
  const auto store = [&](int row, const Expr& column, Value value) {
    store_result(walk, result, value,
                 walk.point(tile, {{parameters.row_axis(), row_of(tile, row)}, {axis, column}}));
  };
  if (parameters.pass == graph::AttentionPass::Segments) {
    return for_each_pair(depth, [&](int row, const Expr& index) {
      store(row, kQuad * (index - row) + kPair * in_quad_ + indexer_.lane(kPair), sums.get(index));
    });
  }
  const Registers pairs = fragments("rounded", depth, narrow_dtype());
  for_each_pair(depth, [&](int row, const Expr& index) {
    const Value sum = sums.get(index);
    pairs.set(index, builder.cast(factors[row] == kNone ? sum : builder.apply(Op::Mul, {sum, factors[row]}),
                                  narrow_dtype()));
  });
  const Registers vectors(walk.context, "vectors", {narrow_dtype(), kFragment}, depth / kWarpRows);
  walk.statement(TileOp::TransposeQuads, {vectors.address(), pairs.address()});
  for_each_pair(depth / kQuad, [&](int row, const Expr& index) {
    store(row, kWarpRows * (index - row) + kFragment * in_quad_ + indexer_.lane(kFragment),
          vectors.get(index));
  });
}

void RowConsumer::store_numbers(const RowTile& tile, int result, const ByRow& numbers) {
  for (const int row : {0, 1}) {
    const Coordinates at =
        walk.point(tile, {{parameters.row_axis(), row_of(tile, row)}, {fuse::kValueDepthAxis, 0}});
    store_result(walk, result, numbers[row], at, {-in_quad_});
  }
}

}  // namespace surefuse::lower
