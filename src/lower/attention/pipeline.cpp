#include "lower/attention/pipeline.h"

#include "lower/attention/consumer.h"
#include "lower/attention/softmax.h"
#include "schedule/product/parameters.h"

namespace surefuse::lower {
namespace {

using schedule::kWarpgroupThreads;
using schedule::kWarpThreads;

// For a thread of each of two warpgroups of consumers and one of the producer. Gradients hold more at once.
constexpr int kRegistersOfThree = 504;
constexpr int kForwardRegisters = 232;
constexpr int kGradientRegisters = 240;

constexpr int kMergeThreads = 128;
constexpr int kMergeLanes = 4;
constexpr int kSegmentsAtOnce = 8;

void fill_slot(Walk& walk, const Ring& ring, const Expr& count, const RowTile& tile, const Expr& first_row) {
  const Slot slot = walk.slot_of(ring, count);
  walk.await(ring.empty, slot.number, slot.lap + 1);
  walk.in_one_lane([&] {
    Expr bytes;
    for (const Ring::Operand& operand : ring.operands)
      bytes = bytes + ring.filled_rows * operand.layout.depth * size_of(operand.map.dtype);
    walk.statement(TileOp::Expect, {walk.address(ring.full, slot.number), walk.value(bytes)});
    for (int i = 0; i < std::ssize(ring.operands); ++i) {
      const auto& [map, tiles, layout] = ring.operands[i];
      for (int depth = 0; depth < layout.depth; depth += layout.chunk * map.box.chunks) {
        const Value to = walk.tile_in(ring, i, slot, std::int64_t{depth} * layout.rows);
        walk.copy_box(map, walk.point(tile, {}), depth, first_row, to, walk.address(ring.full, slot.number));
      }
    }
  });
}

void stage_columns(Walk& walk, const Slot& slot, const RowTile& tile, const Expr& first) {
  const int columns = walk.parameters.columns;
  const int lanes = columns / kWarpThreads;
  const Expr column = walk.lane_in_warp() * lanes + walk.indexer.lane(lanes);
  const Coordinates at = walk.point(tile, {{walk.parameters.column_axis(), first + column}});
  Values values(walk.context, walk.sources, at);
  std::vector<Value> loaded;
  loaded.reserve(walk.staged.size());
  for (const NodeId load : walk.parameters.staged) loaded.push_back(values.use(load));
  for (std::size_t i = 0; i < loaded.size(); ++i)
    walk.context.store(walk.staged[i], walk.indexer.address(slot.number * columns + column, kNone, lanes),
                       loaded[i]);
  walk.arrive_as_warp(walk.streams[0].full, slot.number);
}

/// One whole warp, since it takes that to find a tile's span.
void produce(Walk& walk) {
  const Registers tiles(walk.context, "tiles_given", {walk.indexer.dtype()}, 1);
  const Registers blocks(walk.context, "blocks_given", {walk.indexer.dtype()}, 1);
  tiles.fill(walk.value(0));
  blocks.fill(walk.value(0));
  const bool is_forward = walk.parameters.is_forward();
  walk.for_each_tile([&](const RowTile& tile) {
    const auto give_rows = [&] { fill_slot(walk, walk.resident, walk.advance(tiles, 1), tile, tile.row); };
    if (!is_forward) give_rows();
    walk.for_each_head(tile, [&](const RowTile& head) {
      const Span span = walk.span_of(head);
      if (is_forward) walk.when(span.count - 1, give_rows);
      const Expr before = walk.advance(blocks, span.count);
      walk.loop(span.count, "block", [&](const Expr& number) {
        const Expr column = span.origin + (span.first + number) * walk.parameters.columns;
        for (const Ring& ring : walk.streams) fill_slot(walk, ring, before + number, head, column);
        if (!walk.staged.empty())
          stage_columns(walk, walk.slot_of(walk.streams[0], before + number), head, column);
      });
    });
  });
}

/// The consumers' warps come first, and then the producer.
void build_roles(Walk& walk) {
  Builder& builder = walk.builder;
  const int consumers = walk.parameters.consumer_threads() / kWarpThreads;
  const Value warp =
      builder.cast(builder.named(walk.statement(TileOp::WarpIndex), "warp"), walk.indexer.dtype());
  const auto is_before = [&](int number) { return builder.apply(Op::Less, {warp, walk.value(number)}); };
  const bool is_forward = walk.parameters.is_forward();
  const auto enter_role = [&](bool is_consumer) {
    const int of_consumer = is_forward ? kForwardRegisters : kGradientRegisters;
    const int registers = is_consumer ? of_consumer : kRegistersOfThree - 2 * of_consumer;
    if (walk.parameters.consumer_threads() > kWarpgroupThreads)
      walk.statement(TileOp::SetRegisters, {walk.constant(registers), walk.constant(is_consumer ? 1 : 0)});
    walk.signal(ir::Signal::AwaitDependencies);
    if (builder.kernel().awaits_caller) walk.signal(ir::Signal::LaunchDependents);
  };

  if (!builder.kernel().awaits_caller) walk.signal(ir::Signal::LaunchDependents);
  builder.branch(is_before(1), [&] {
    walk.in_one_lane([&] {
      walk.prefetch_maps();
      for (const Ring* ring : {&walk.resident, &walk.streams[0], &walk.streams[1]}) {
        walk.init_barriers(ring->full, ring->slots,
                           ring == walk.streams.data() && !walk.staged.empty() ? 2 : 1);
        walk.init_barriers(ring->empty, ring->slots, consumers);
      }
      walk.statement(TileOp::PublishBarriers);
    });
  });
  builder.effect({.opcode = ir::Opcode::Barrier});

  const auto consume = [&] {
    enter_role(true);
    RowConsumer consumer(walk, walk.indexer.variable(warp, consumers));
    walk.for_each_tile(
        [&](const RowTile& tile) { (is_forward ? consume_forward : consume_gradient)(consumer, tile); });
  };
  builder.branch(is_before(consumers), consume, [&] {
    enter_role(false);
    builder.branch(is_before(consumers + 1), [&] { produce(walk); });
  });
}

/// Each thread takes a few elements of one query's result through all its segments.
LoweredKernel build_merge(Context& context) {
  TileBuilder tiles(context);
  const fuse::Group& group = context.group;
  const std::vector<NodeId>& parts = group[group.nodes_of(fuse::Node::Kind::Attention).front()].operands;
  tiles.signal(ir::Signal::LaunchDependents);
  tiles.signal(ir::Signal::AwaitDependencies);

  const Expr vectors = graph::ceil_div(group.extents[fuse::kValueDepthAxis], kMergeLanes);
  const Expr threads = group.size_of(fuse::axis_bit(fuse::kKeyAxis) - 1) * vectors;
  const Expr thread = tiles.block_index() * kMergeThreads + tiles.thread_among(0, kMergeThreads);
  tiles.when(threads - 1 - thread, [&] {
    Coordinates at(context.schedule.tree, tiles.indexer);
    auto [rest, vector] = tiles.divide(tiles.named(thread), vectors);
    for (int axis = fuse::kQueryAxis; axis >= 0; --axis) {
      const auto [outer, coordinate] =
          tiles.divide(rest, group.extents[axis], axis == 0 ? 1 : fuse::kUnbounded);
      at.bind(axis, coordinate, false);
      rest = outer;
    }
    Coordinates of_row = at;
    of_row.bind(fuse::kValueDepthAxis, 0, false);
    at.bind(fuse::kValueDepthAxis, vector * kMergeLanes + tiles.indexer.lane(kMergeLanes), true);

    Softmax softmax(tiles.builder);
    const Registers sums(context, "sums", {DType::F32, kMergeLanes}, 1);
    const Registers state(context, "peak_and_total", {DType::F32}, 2);
    sums.fill(softmax.nothing_seen().total);
    state.set(0, softmax.nothing_seen().peak);
    state.set(1, softmax.nothing_seen().total);
    const auto take_segment = [&](const Expr& segment) {
      Coordinates in_segment = at;
      in_segment.bind(fuse::kSegmentAxis, segment, false);
      Values values(context, tiles.sources, in_segment);
      const Softmax::Merged merged =
          softmax.merge({state.get(0), state.get(1)}, {values.use(parts[1]), values.use(parts[2])});
      const Value earlier = sums.get(0);
      sums.set(0, softmax.merge_sums(merged, earlier, values.use(parts[0])));
      state.set(0, merged.state.peak);
      state.set(1, merged.state.total);
    };
    tiles.loop(group.extents[fuse::kSegmentAxis], "segment", take_segment, kSegmentsAtOnce);

    const Softmax::State all{state.get(0), state.get(1)};
    const Value sum = sums.get(0);
    const Value result = tiles.builder.apply(Op::Mul, {sum, softmax.normalizer(all)});
    store_result(tiles, 0,
                 tiles.builder.cast(result, group[group.nodes_of(fuse::Node::Kind::Attention).front()].dtype),
                 at);
    store_result(tiles, 1, softmax.log_sum(all), of_row, {-vector});
  });
  return tiles.finish(graph::ceil_div(threads, kMergeThreads));
}

}  // namespace

LoweredKernel build_attention(const schedule::AttentionSchedule& attention, const plan::Target& target,
                              const plan::MathOptions& math) {
  const schedule::AttentionParameters& parameters = attention.parameters;
  const int consumers = parameters.consumer_threads();
  const bool merges = parameters.pass == graph::AttentionPass::Merge;
  const Mapping mapping{
      .threads = merges ? kMergeThreads
                        : consumers + (consumers > kWarpgroupThreads ? kWarpgroupThreads : kWarpThreads)};
  Context context(attention.schedule, mapping, target, math);
  if (merges) return build_merge(context);

  context.builder.kernel().resident_blocks = 1;
  context.builder.kernel().multiplier = plan::Multiplier::Wgmma;
  Walk walk(context, parameters);
  build_roles(walk);
  return walk.finish(walk.blocks());
}

}  // namespace surefuse::lower
