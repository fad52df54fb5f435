#include "lower/product/tiling.h"

#include <algorithm>

namespace surefuse::lower {

using fuse::kBatchAxis;
using fuse::kColumnAxis;
using fuse::kRowAxis;
using ir::Opcode;

Tiling::Tiling(Context& context, const schedule::ProductSchedule& product)
    : TileBuilder(context), structure(product.structure), parameters(product.parameters) {
  const plan::TileLayout left = layout_of(structure.left, structure.dtype, parameters);
  const plan::TileLayout right = layout_of(structure.right, structure.dtype, parameters);
  slot_elements_ = left.elements() + right.elements();
  // The two interleave: each slot has its left tile, and then its right one.
  left_tiles_ = add_shared("left_tiles", structure.dtype, left.elements());
  right_tiles_ =
      add_shared("right_tiles", structure.dtype, parameters.stages * slot_elements_ - left.elements());
  builder.kernel().buffers[left_tiles_].tiles = left;
  builder.kernel().buffers[right_tiles_].tiles = right;

  const std::int64_t ring_bytes = builder.kernel().shared_bytes;
  if (parameters.has_one_turn) builder.kernel().shared_bytes = 0;
  for (const NodeId node : structure.staged) {
    staged.push_back(add_shared("staged", context.group[node].dtype,
                                std::int64_t{parameters.rows} * parameters.staged_pitch()));
  }
  builder.kernel().shared_bytes = std::max(builder.kernel().shared_bytes, ring_bytes);
  full = add_shared("full", DType::I64, parameters.stages);
  empty = add_shared("empty", DType::I64, parameters.stages);
  staged_full = add_shared("staged_full", DType::I64, 1);
  staged_empty = add_shared("staged_empty", DType::I64, 1);
}

int Tiling::tiles_of(const schedule::ProductOperand& operand) const {
  return operand.axis == kRowAxis ? left_tiles_ : right_tiles_;
}

Expr Tiling::count_along(int axis, std::int64_t size) const {
  return context.schedule.sizes().axis_limits[axis] <= size
             ? 1
             : graph::ceil_div(context.group.extents[axis], size);
}

Expr Tiling::tiles() const {
  return context.group.extents[kBatchAxis] *
         count_along(kRowAxis, std::int64_t{parameters.rows} * parameters.row_cluster) *
         count_along(kColumnAxis, std::int64_t{parameters.columns} * parameters.column_cluster);
}

Expr Tiling::blocks() const { return graph::minimum(tiles() * parameters.cluster(), parameters.blocks); }

Expr Tiling::filled_rows() const {
  const bool is_short = structure.left.is_mapped() && structure.left.depth_is_inner &&
                        least_extent(context.group, context.schedule.sizes(), kRowAxis) < parameters.rows;
  return is_short ? graph::minimum(context.group.extents[kRowAxis], parameters.rows) : parameters.rows;
}

std::pair<Expr, Expr> Tiling::moved_inside(const schedule::ProductOperand& operand, const Expr& origin,
                                           int size, int blocks) {
  const Expr& extent = context.group.extents[operand.axis];
  const bool divides = extent.constant() && *extent.constant() % (std::int64_t{size} * blocks) == 0;
  if (!operand.is_mapped() || !operand.depth_is_inner || divides || origin == 0) return {origin, 0};
  // In whole vectors, so that the epilogue's accesses are known to be aligned.
  const std::int64_t vector = std::min(context.schedule.sizes().multiple_of(extent), plan::kWidestVector);
  const Expr last = graph::floor_div(graph::maximum(extent - size, 0), vector);
  const Expr start = vector * named(graph::minimum(graph::floor_div(origin, vector), last), last + 1);
  return {start, origin - start};
}

Tile Tiling::tile_at(const Expr& turn) {
  const Expr number = named(graph::floor_div(block_index(), parameters.cluster()) +
                                turn * (parameters.blocks / parameters.cluster()),
                            tiles(), "tile_number");
  const Expr in_one = count_along(kRowAxis, std::int64_t{parameters.rows} * parameters.row_cluster);
  // Neighbours in a gathered batch often have one right operand, so a band runs on through the batch.
  const Expr& batches = context.group.extents[kBatchAxis];
  const Expr stacked = structure.right.is_gathered ? batches : 1;
  const Expr down = stacked * in_one;
  const Expr across = count_along(kColumnAxis, std::int64_t{parameters.columns} * parameters.column_cluster);
  const auto [stack, in_matrix] = divide(number, down * across, structure.right.is_gathered ? 1 : batches);

  const Expr bands =
      stacked != 1
          ? graph::ceil_div(down, parameters.band)
          : count_along(kRowAxis, std::int64_t{parameters.rows} * parameters.row_cluster * parameters.band);
  const auto [band, in_band] = divide(in_matrix, parameters.band * across, bands);
  const Expr height = bands == 1 ? down
                      : bands * parameters.band == down
                          ? parameters.band
                          : graph::minimum(down - band * parameters.band, parameters.band);
  const auto [column, row_in_band] = divide(in_band, height, across);
  const auto [in_stack, row] = divide(named(band * parameters.band + row_in_band, down), in_one, stacked);
  const auto of_block = [&](const Expr& of_cluster, int blocks) {
    return blocks == 1 ? of_cluster : of_cluster * blocks + context.rank();
  };
  const auto [first_row, repeated_rows] =
      moved_inside(structure.left, of_block(row, parameters.row_cluster) * parameters.rows, parameters.rows,
                   parameters.row_cluster);
  const auto [first_column, repeated_columns] =
      moved_inside(structure.right, of_block(column, parameters.column_cluster) * parameters.columns,
                   parameters.columns, parameters.column_cluster);
  return {turn, stack + in_stack, first_row, first_column, repeated_rows, repeated_columns};
}

Step Tiling::step_at(const Tile& tile, const Expr& number) {
  const Expr count = named(tile.turn * steps() + number);
  const Expr lap = named(graph::floor_div(count, parameters.stages), fuse::kUnbounded, "lap");
  return {number, count, named(count - lap * parameters.stages, parameters.stages, "slot"), lap};
}

Expr Tiling::turns() {
  if (parameters.has_one_turn) return 1;
  const Expr after_first = named(tiles() - 1 - graph::floor_div(block_index(), parameters.cluster()));
  return graph::floor_div(after_first, parameters.blocks / parameters.cluster()) + 1;
}

void Tiling::for_each_tile(const std::function<void(const Tile&)>& body) {
  loop(turns(), "turn", [&](const Expr& turn) { body(tile_at(turn)); });
}

Coordinates Tiling::point(const Expr& batch, const std::vector<std::pair<int, Expr>>& coordinates) const {
  Coordinates at(context.schedule.tree, indexer);
  at.bind(kBatchAxis, batch, false);
  for (const auto& [axis, coordinate] : coordinates) at.bind(axis, indexer.simplified(coordinate), true);
  return at;
}

Coordinates Tiling::point_in(const Tile& tile, const Expr& row, const Expr& column) const {
  Coordinates at = point(tile.batch, {{kRowAxis, tile.row + row}, {kColumnAxis, tile.column + column}});
  at.guards().push_back({row - tile.repeated_rows, kRowAxis});
  at.guards().push_back({column - tile.repeated_columns, kColumnAxis});
  return at;
}

void Tiling::with_loads_first(std::int64_t count, const std::vector<NodeId>& roots,
                              const std::function<Coordinates(const Expr&)>& point_at,
                              const std::function<void(const Expr&, const Coordinates&, Values&)>& body) {
  const fuse::Group& group = context.group;
  std::vector<NodeId> loads = schedule::loads_under(group, roots, structure.staged);
  std::erase_if(loads, [&](NodeId load) { return count == 1 || !group[load].operands.empty(); });
  std::vector<int> buffers;
  buffers.reserve(loads.size());
  for (const NodeId load : loads) {
    buffers.push_back(builder.add_buffer({.name = group.arguments[group[load].number].name,
                                          .space = ir::Space::Registers,
                                          .dtype = group[load].dtype,
                                          .count = count}));
  }
  if (!loads.empty()) {
    indexer.repeat(count, true, [&](const Expr& i) {
      const Coordinates at = point_at(i);
      Values values(context, sources, at);
      for (std::size_t n = 0; n < loads.size(); ++n) {
        const Value loaded = values.use(loads[n]);
        builder.kernel().buffers[buffers[n]].lanes = builder.lanes_of(loaded);
        builder.effect({.opcode = Opcode::Write, .operands = {loaded, value(i)}, .buffer = buffers[n]});
      }
    });
  }
  indexer.repeat(count, true, [&](const Expr& i) {
    const Coordinates at = point_at(i);
    Values values(context, sources, at);
    for (std::size_t n = 0; n < loads.size(); ++n) {
      const ir::Type type{group[loads[n]].dtype, builder.kernel().buffers[buffers[n]].lanes};
      values.define(
          loads[n],
          builder.effect(
              {.opcode = Opcode::Read, .type = type, .operands = {value(i)}, .buffer = buffers[n]}));
    }
    body(i, at, values);
  });
}

}  // namespace surefuse::lower
