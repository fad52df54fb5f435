#include "lower/product/producer.h"

#include <algorithm>

#include "support/integers.h"

namespace surefuse::lower {
namespace {

using fuse::kDepthAxis;
using fuse::kRowAxis;
using ir::Opcode;

/// Where an element lies in a tile, before the swizzle.
Expr place_in(const plan::TileLayout& layout, const Expr& row, const Expr& depth) {
  const Expr& inner = layout.depth_is_inner ? depth : row;
  const Expr& outer = layout.depth_is_inner ? row : depth;
  return (graph::floor_div(inner, layout.chunk) * layout.outer() + outer) * layout.chunk +
         graph::floor_mod(inner, layout.chunk);
}

const Expr& origin_of(const schedule::ProductOperand& operand, const Tile& tile) {
  return operand.axis == kRowAxis ? tile.row : tile.column;
}

}  // namespace

Producer::Producer(Tiling& tiling)
    : tiling_(tiling),
      parameters_(tiling.parameters),
      operands_{&tiling.structure.left, &tiling.structure.right},
      has_maps_(std::ranges::any_of(operands_, &Operand::is_mapped)),
      has_threads_(!std::ranges::all_of(operands_, &Operand::is_mapped)) {
  for (const Operand* operand : operands_) {
    if (operand->is_mapped()) declare_maps(*operand);
  }
}

int Producer::arrivals() const {
  return (has_maps_ ? 1 : 0) + (has_threads_ ? parameters_.team_threads() : 0);
}

void Producer::declare_maps(const Operand& operand) {
  const fuse::Group& group = tiling_.context.group;
  plan::TileLayout part = layout_of(operand, tiling_.structure.dtype, parameters_);
  part.rows /= static_cast<int>(operand.parts.size());
  const Expr& inner = group.extents[operand.depth_is_inner ? kDepthAxis : operand.axis];
  const Expr& outer = group.extents[operand.depth_is_inner ? operand.axis : kDepthAxis];

  Boxes& boxes =
      boxes_[operand.axis] = {operand.axis == kRowAxis ? parameters_.column_cluster : parameters_.row_cluster,
                              part.outer(), part.inner() / part.chunk};
  (boxes.chunks % boxes.blocks == 0 ? boxes.chunks : boxes.outer) /= boxes.blocks;
  const bool clips_rows = operand.axis == kRowAxis && tiling_.filled_rows() != parameters_.rows;
  const bool are_adjacent =
      !clips_rows && boxes.outer == part.outer() && (operand.parts.size() == 1 || !operand.depth_is_inner);
  boxes.takes_all_chunks = boxes.chunks > 1 && are_adjacent &&
                           tiling_.context.schedule.sizes().multiple_of(inner) % part.chunk == 0;
  const Box box{part.chunk, boxes.outer, boxes.takes_all_chunks ? boxes.chunks : 1, tiling_.structure.is_tf32,
                clips_rows};
  for (std::size_t i = 0; i < operand.parts.size(); ++i)
    boxes.maps.push_back(tiling_.add_map(operand.parts[i], operand.maps[i], inner, outer, box));
}

void Producer::run(const Expr& warp) {
  std::tie(team_, warp_) =
      tiling_.divide(warp, parameters_.team_threads() / schedule::kWarpThreads, parameters_.producer_teams);
  if (has_threads_) return fill_ring();
  tiling_.when(-warp, [&] { tiling_.in_one_lane([&] { fill_ring(); }); });
}

void Producer::in_one_thread(const std::function<void()>& body) {
  if (!has_threads_) return body();
  tiling_.when(-warp_, [&] { tiling_.in_one_lane(body); });
}

/// The first lap of weights is on its way before the kernel waits for the one ahead of it.
void Producer::fill_ring() {
  const bool fetches_early =
      tiling_.context.target.has_dependent_launch && std::ranges::any_of(operands_, &Operand::is_ready_early);
  const Expr early_steps = fetches_early ? graph::minimum(tiling_.steps(), parameters_.stages) : 0;
  if (fetches_early) {
    const Tile first = tiling_.tile_at(0);
    for_own_steps(0, early_steps, [&](const Expr& number) {
      const Step step{number, number, number, 0};
      open_slot(step);
      fetch(true, first, step);
    });
  }
  tiling_.signal(ir::Signal::AwaitDependencies);
  if (tiling_.builder.kernel().awaits_caller) tiling_.signal(ir::Signal::LaunchDependents);

  tiling_.for_each_tile([&](const Tile& tile) {
    for_own_steps(tile.turn * tiling_.steps(), tiling_.steps(), [&](const Expr& number) {
      const Step step = tiling_.step_at(tile, number);
      tiling_.when(step.count - early_steps, [&] {
        await_slot(step);
        open_slot(step);
        fetch(true, tile, step);
      });
      fetch(false, tile, step);
      close_slot(step);
    });
  });
  if (parameters_.cluster() == 1) return;
  // The block must last until the other one's consumers have arrived at its barriers for the last time.
  tiling_.loop(parameters_.stages, "step",
               [&](const Expr& number) { await_slot(tiling_.step_at({.turn = tiling_.turns()}, number)); });
}

void Producer::for_own_steps(const Expr& before, const Expr& count,
                             const std::function<void(const Expr&)>& body) {
  const int teams = parameters_.producer_teams;
  if (teams == 1) return tiling_.loop(count, "step", body);
  const Expr first = tiling_.divide(team_ + teams - tiling_.divide(before, teams).second, teams).second;
  tiling_.loop(graph::ceil_div(count - first, teams), "round",
               [&](const Expr& round) { body(tiling_.named(first + round * teams, count, "step")); });
}

void Producer::await_slot(const Step& step) { tiling_.await(tiling_.empty, step.slot, step.lap + 1); }

void Producer::open_slot(const Step& step) {
  Expr rows;
  if (tiling_.structure.left.is_mapped()) rows = tiling_.filled_rows();
  if (tiling_.structure.right.is_mapped())
    rows = rows + std::ssize(tiling_.structure.products) * parameters_.columns;
  if (rows == 0) return;
  const Expr bytes = rows * parameters_.depth * size_of(tiling_.structure.dtype);
  in_one_thread([&] {
    tiling_.statement(TileOp::Expect, {tiling_.address(tiling_.full, step.slot), tiling_.value(bytes)});
  });
}

void Producer::fetch(bool early, const Tile& tile, const Step& step) {
  for (const Operand* operand : operands_) {
    for (int part = 0; operand->is_ready_early == early && part < std::ssize(operand->parts); ++part) {
      if (operand->is_mapped()) {
        in_one_thread([&] { copy_boxes(*operand, part, tile, step); });
      } else {
        copy_vectors(*operand, part, tile, step);
      }
    }
  }
}

void Producer::close_slot(const Step& step) {
  if (!has_threads_) return;
  const bool is_for_wgmma = parameters_.multiplier == plan::Multiplier::Wgmma;
  if (is_for_wgmma) tiling_.statement(TileOp::FenceProxy);
  tiling_.statement(is_for_wgmma ? TileOp::Arrive : TileOp::ArriveAfterCopies,
                    {tiling_.address(tiling_.full, step.slot)});
}

void Producer::copy_boxes(const Operand& operand, int part, const Tile& tile, const Step& step) {
  const Boxes& boxes = boxes_.at(operand.axis);
  const plan::TileLayout layout = layout_of(operand, tiling_.structure.dtype, parameters_);
  const int extent = layout.rows / static_cast<int>(operand.parts.size());
  const bool shares_outer = boxes.outer < (operand.depth_is_inner ? extent : layout.depth);
  const Expr rank = boxes.blocks > 1 ? tiling_.context.rank() : 0;

  tiling_.indexer.repeat(boxes.takes_all_chunks ? 1 : boxes.chunks, true, [&](const Expr& chunk) {
    const Expr inner = (chunk + (shares_outer ? 0 : rank * boxes.chunks)) * layout.chunk;
    const Expr outer = shares_outer ? rank * boxes.outer : 0;
    const Expr& row = operand.depth_is_inner ? outer : inner;
    const Expr& depth = operand.depth_is_inner ? inner : outer;
    std::vector<Expr> coordinates{step.number * layout.depth + depth, origin_of(operand, tile) + row};
    if (!operand.depth_is_inner) std::swap(coordinates[0], coordinates[1]);
    const Value to = tiling_.address(tiling_.tiles_of(operand),
                                     tiling_.slot_start(step) + place_in(layout, part * extent + row, depth));
    tiling_.copy_box(boxes.maps[part], tiling_.point(tile.batch, {}), coordinates[0], coordinates[1], to,
                     tiling_.address(tiling_.full, step.slot), boxes.blocks);
  });
}

void Producer::copy_vectors(const Operand& operand, int part, const Tile& tile, const Step& step) {
  Context& context = tiling_.context;
  Builder& builder = tiling_.builder;
  Indexer& indexer = tiling_.indexer;
  const NodeId node = operand.parts[part];
  const DType dtype = tiling_.structure.dtype;
  const plan::TileLayout layout = layout_of(operand, dtype, parameters_);
  const int extent = layout.rows / static_cast<int>(operand.parts.size());
  const int lanes = fuse::kVectorBytes / size_of(dtype);
  const int in_line = (operand.depth_is_inner ? layout.depth : extent) / lanes;
  const int vectors = extent * layout.depth / lanes;
  const int threads = parameters_.team_threads();
  const Expr among_all = tiling_.thread_among(parameters_.threads() - parameters_.producer_threads,
                                              parameters_.producer_threads);
  const Expr thread = tiling_.named(among_all - team_ * threads, threads);

  // Of a thread's vector in the part: the row and the depth.
  const auto position = [&](const Expr& i, const Expr& lane) {
    const Expr outer = graph::floor_div(i * threads + thread, in_line);
    const Expr inner = (i * threads + thread - outer * in_line) * lanes + lane;
    return operand.depth_is_inner ? std::pair(outer, inner) : std::pair(inner, outer);
  };
  const auto point_at = [&](const Expr& i) {
    const auto [row, depth] = position(i, indexer.lane(lanes));
    return tiling_.point(tile.batch, {{operand.axis, origin_of(operand, tile) + row},
                                      {kDepthAxis, step.number * layout.depth + depth}});
  };
  const auto destination = [&](const Expr& i) {
    const auto [row, depth] = position(i, 0);
    const Value plain = tiling_.value(place_in(layout, part * extent + row, depth));
    const Value line = builder.apply(Op::ShiftRight, {plain, tiling_.value(3)});
    const Value swizzled =
        builder.apply(Op::Xor, {plain, builder.apply(Op::And, {line, tiling_.value(layout.chunk - lanes)})});
    return builder.apply(Op::Add, {tiling_.value(tiling_.slot_start(step)), swizzled});
  };
  const auto store = [&](const Expr& i, const Coordinates& at, Values& values) {
    Value vector = builder.splat(values.use(node), lanes);
    if (tiling_.structure.is_tf32 && parameters_.multiplier == plan::Multiplier::Wgmma)
      vector = builder.effect(
          {.opcode = Opcode::Call, .type = {dtype, lanes}, .operands = {vector}, .helper = "round_to_tf32"});
    // Past the end of K a term must be zero. Other rows and columns are never stored.
    const fuse::AxisSet unmasked =
        context.group[node].kind == fuse::Node::Kind::Load ? ~context.group[node].axes : ~fuse::AxisSet{0};
    if (context.schedule.sizes().multiple_of(context.group.extents[kDepthAxis]) % layout.depth != 0) {
      vector = builder.where(indexer.mask(at.open_guards(unmasked & fuse::axis_bit(kDepthAxis))), vector,
                             builder.constant({dtype, 0}));
    }
    context.store(tiling_.tiles_of(operand),
                  {destination(i), indexer.mask({vectors - 1 - i * threads - thread}), lanes, lanes}, vector);
  };

  const std::int64_t count = ceil_quotient(vectors, threads);
  const auto access = fuse::as_matrix_access(context.group, node, operand.axis, kDepthAxis);
  if (!access || access->second_is_inner != operand.depth_is_inner ||
      parameters_.multiplier == plan::Multiplier::Wgmma)
    return tiling_.with_loads_first(count, {node}, point_at, store);

  indexer.repeat(count, true, [&](const Expr& i) {
    const Coordinates at = point_at(i);
    Guards in_range;
    Guards is_whole;
    for (const Guard& guard : at.guards()) {
      const auto [all, any] = indexer.for_all_and_any_lanes(guard.condition)
                                  .value_or(std::pair(guard.condition, guard.condition));
      (all == any ? in_range : is_whole).push_back(all);
    }
    const auto [row, depth] = position(i, 0);
    const Coordinates first = tiling_.point(tile.batch, {{operand.axis, origin_of(operand, tile) + row},
                                                         {kDepthAxis, step.number * layout.depth + depth}});
    const auto copy = [&] {
      tiling_.when(vectors - 1 - i * threads - thread, [&] {
        builder.effect(
            {.opcode = Opcode::Copy,
             .type = {dtype, lanes},
             .operands = {destination(i),
                          tiling_.value(
                              Values(context, tiling_.sources, first).here(context.group[node].index)),
                          indexer.mask(in_range)},
             .number = tiling_.sources.arguments[context.group[node].number],
             .buffer = tiling_.tiles_of(operand),
             .alignment = lanes});
      });
    };
    // A vector that passes the end of a row goes through registers.
    builder.branch(indexer.mask(is_whole), copy, [&] {
      Values values(context, tiling_.sources, at);
      store(i, at, values);
    });
  });
}

}  // namespace surefuse::lower
