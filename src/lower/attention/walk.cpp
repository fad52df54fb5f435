#include "lower/attention/walk.h"

#include "schedule/product/parameters.h"
#include "support/error.h"
#include "support/integers.h"

namespace surefuse::lower {
namespace {

using graph::AttentionPass;
using schedule::kWarpThreads;

constexpr int kWidestChunk = 64;

}  // namespace

Walk::Walk(Context& context, const schedule::AttentionParameters& parameters)
    : TileBuilder(context),
      parameters(parameters),
      attention_(context.group[context.group.nodes_of(fuse::Node::Kind::Attention).front()]) {
  resident =
      make_ring(parameters.resident(), parameters.row_axis(), parameters.rows, parameters.resident_slots);
  for (const int streamed : parameters.streamed())
    streams.push_back(make_ring({streamed}, parameters.column_axis(), parameters.columns, parameters.stages));
  if (parameters.merges_segments)
    merged_sums =
        add_shared("merged_sums", DType::F32, std::int64_t{parameters.rows} * parameters.value_depth);
  // After all tiles, which must keep their alignment.
  for (const NodeId load : parameters.staged)
    staged.push_back(add_shared("by_column", context.group[load].dtype,
                                std::int64_t{parameters.stages} * parameters.columns));
  for (Ring* ring : {&resident, &streams[0], &streams[1]}) {
    ring->full = add_shared("full", DType::I64, ring->slots);
    ring->empty = add_shared("empty", DType::I64, ring->slots);
  }
}

Ring Walk::make_ring(const std::vector<int>& operands, int axis, int rows, int slots) {
  const schedule::SizeClass& sizes = context.schedule.sizes();
  // The copy engine is slow outside a matrix. Rows may stay undefined, but columns need its zeros.
  const bool clips_rows =
      axis == parameters.row_axis() && sizes.axis_limits[axis] <= rows && extent(axis) != rows;
  Ring ring{.filled_rows = clips_rows ? extent(axis) : rows, .slots = slots};
  for (const int position : operands) {
    const bool has_key_depth = position == graph::kQuery || position == graph::kKey;
    const int depth_axis = has_key_depth ? fuse::kKeyDepthAxis : fuse::kValueDepthAxis;
    const int depth = has_key_depth ? parameters.key_depth : parameters.value_depth;
    const plan::TileLayout layout{rows, depth, static_cast<int>(power_of_two_factor(depth, kWidestChunk))};
    const auto access = fuse::as_matrix_access(context.group, operand(position), axis, depth_axis);
    if (!access || !access->second_is_inner)
      fail("an operand of attention overlaps an output, and its rows are not aligned");
    const bool takes_all_chunks = !clips_rows && sizes.multiple_of(extent(depth_axis)) % layout.chunk == 0;
    const Box box{layout.chunk, rows, takes_all_chunks ? depth / layout.chunk : 1, false, clips_rows};

    constexpr const char* kNames[] = {"queries", "keys", "values"};
    const int tiles =
        add_shared(position == graph::kGradient ? "gradients" : kNames[position],
                   context.group[operand(position)].dtype, std::int64_t{slots} * layout.elements());
    builder.kernel().buffers[tiles].tiles = layout;
    ring.operands.push_back(
        {add_map(operand(position), *access, extent(depth_axis), extent(axis), box), tiles, layout});
  }
  return ring;
}

Expr Walk::row_tiles() const {
  const int axis = parameters.row_axis();
  return context.schedule.sizes().axis_limits[axis] <= parameters.rows
             ? 1
             : graph::ceil_div(extent(axis), parameters.rows);
}

Expr Walk::matrices() const {
  return extent(fuse::kSequenceAxis) * extent(fuse::kHeadAxis) *
         (parameters.is_by_key() ? 1 : extent(fuse::kGroupAxis));
}

Expr Walk::units() const {
  return extent(fuse::kSegmentAxis) * matrices() *
         graph::ceil_div(row_tiles(), parameters.pairs_tiles ? 2 : 1);
}

/// The tiles of one head are neighbours, and so find its keys in L2. The segments of one tile are not, since
/// a cache that is half empty hides the later ones.
void Walk::for_each_tile(const std::function<void(const RowTile&)>& body) {
  const bool has_one_turn = units().constant().value_or(fuse::kUnbounded) <= parameters.blocks;
  const Expr turns =
      has_one_turn ? 1 : graph::floor_div(named(units() - 1 - block_index()), parameters.blocks) + 1;
  loop(turns, "turn", [&](const Expr& turn) {
    const Expr in_matrix = graph::ceil_div(row_tiles(), parameters.pairs_tiles ? 2 : 1);
    const Expr groups = parameters.is_by_key() ? 1 : extent(fuse::kGroupAxis);
    RowTile tile;
    Expr rest = named(block_index() + turn * parameters.blocks, units(), "unit");
    Expr position;
    std::tie(rest, position) = divide(rest, in_matrix, extent(fuse::kSegmentAxis) * matrices());
    std::tie(tile.segment, rest) = divide(rest, matrices(), extent(fuse::kSegmentAxis));
    std::tie(rest, tile.group) = divide(rest, groups, extent(fuse::kSequenceAxis) * extent(fuse::kHeadAxis));
    std::tie(tile.sequence, tile.head) = divide(rest, extent(fuse::kHeadAxis), extent(fuse::kSequenceAxis));

    const Expr gap = row_tiles() - 1 - 2 * position;
    loop(parameters.pairs_tiles ? 1 + graph::minimum(gap, 1) : 1, "end", [&](const Expr& end) {
      tile.row = named(position + end * gap, row_tiles(), "row_tile") * parameters.rows;
      body(tile);
    });
  });
}

void Walk::for_each_head(const RowTile& tile, const std::function<void(const RowTile&)>& body) {
  if (!parameters.is_by_key()) return body(tile);
  loop(extent(fuse::kGroupAxis), "head", [&](const Expr& group) {
    body({tile.sequence, tile.head, group, tile.row});
  });
}

Expr Walk::lane_in_warp() {
  return named(graph::floor_mod(indexer.variable(builder.pure({ir::Opcode::ThreadIndex, {indexer.dtype()}})),
                                kWarpThreads),
               kWarpThreads, "lane");
}

Span Walk::span_of(const RowTile& tile) {
  const Expr lane = lane_in_warp();
  const auto over_rows = [&](int position, Op op, int neutral) {
    const fuse::AxisSet rows = fuse::axis_bit(parameters.row_axis());
    if ((context.group[operand(position)].axes & rows) == 0)
      return Values(context, sources, point(tile, {})).use(operand(position));
    Value own = kNone;
    for (int first = 0; first < parameters.rows; first += kWarpThreads) {
      const Coordinates at = point(tile, {{parameters.row_axis(), tile.row + first + lane}});
      const Value seen =
          builder.where(indexer.mask(at.open_guards(rows)),
                        Values(context, sources, at).use(operand(position)), constant(neutral));
      own = own == kNone ? seen : builder.apply(op, {own, seen});
    }
    return statement(op == Op::Minimum ? TileOp::WarpMinimum : TileOp::WarpMaximum, {own});
  };
  const Expr origin = context.group[operand(graph::kOrigin)].kind == fuse::Node::Kind::Constant
                          ? 0
                          : as_index(Values(context, sources, point(tile, {})).use(operand(graph::kOrigin)));
  const Expr lowest = as_index(over_rows(graph::kFirstSeen, Op::Minimum, plan::kNoKey));
  const Expr past_highest =
      as_index(builder.apply(Op::Add, {over_rows(graph::kLastSeen, Op::Maximum, -1), constant(1)}));

  Expr first = named(graph::floor_div(named(lowest - origin), parameters.columns));
  Expr end = named(graph::ceil_div(named(graph::maximum(past_highest - origin, 0)), parameters.columns));
  if (parameters.pass == AttentionPass::Segments) {
    const int in_segment = plan::kSegmentKeys / parameters.columns;
    first = named(graph::maximum(first, tile.segment * in_segment));
    end = graph::minimum(end, (tile.segment + 1) * in_segment);
  }
  return {origin, first, named(graph::maximum(end - first, 0), fuse::kUnbounded, "blocks")};
}

Coordinates Walk::point(const RowTile& tile, const std::vector<std::pair<int, Expr>>& coordinates) const {
  Coordinates at(context.schedule.tree, indexer);
  at.bind(fuse::kSequenceAxis, tile.sequence, false);
  at.bind(fuse::kHeadAxis, tile.head, false);
  at.bind(fuse::kGroupAxis, tile.group, false);
  at.bind(fuse::kSegmentAxis, tile.segment, false);
  for (const auto& [axis, coordinate] : coordinates) at.bind(axis, indexer.simplified(coordinate), true);
  return at;
}

Slot Walk::slot_of(const Ring& ring, const Expr& count) {
  const auto [lap, number] = divide(named(count), ring.slots);
  return {number, lap};
}

Value Walk::tile_in(const Ring& ring, int operand, const Slot& slot, const Expr& offset) {
  return address(ring.operands[operand].tiles,
                 slot.number * ring.operands[operand].layout.elements() + offset);
}

Expr Walk::advance(const Registers& counter, const Expr& by) {
  Expr before = indexer.variable(counter.get(0));
  counter.set(0, value(before + by));
  return before;
}

}  // namespace surefuse::lower
