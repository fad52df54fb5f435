#include "schedule/transpose.h"

#include <algorithm>
#include <set>

#include "schedule/recipes.h"
#include "support/integers.h"

namespace surefuse::schedule {
namespace {

using Kind = fuse::Node::Kind;

// A row of a square tile of 16-bit elements is one 128-byte line.
constexpr std::int64_t kSide = 64;
// A CPU's prefetcher follows only runs of several lines, and such a tile is still no more than a thread's
// share.
constexpr std::int64_t kCpuHeight = 128;
constexpr std::int64_t kCpuWidth = 256;
constexpr std::int64_t kThreads = 512;
// Enough for several blocks on an SM, on every GPU.
constexpr std::int64_t kSharedBudget = 48 * 1024;

constexpr std::int64_t kBankBytes = 4;
constexpr std::size_t kMostLoadsFirst = 4;

/// Whether a store may run in other loops than the rest. An update in place may not, since the others might
/// have yet to read what it overwrites.
bool may_store_apart(const Group& group, const fuse::Node& node) {
  return node.kind == Kind::Store && node.operands.size() == 1 && node.axes == group.all_axes() &&
         !group.arguments[node.number].aliased;
}

/// The axis along which an access is contiguous, if that is not the one that the loops favour; otherwise -1.
AxisId crosswise_axis(const Group& group, const fuse::Node& node) {
  if (node.kind != Kind::Load && !may_store_apart(group, node)) return -1;
  if (!moves_along_fastest_axis(group, node)) return -1;
  const AxisId axis = fuse::unit_stride_axis(node);
  return axis == group.rank() - 1 ? -1 : axis;
}

/// Whether the crosswise accesses go on from the end of a short axis into the one before, as from one group
/// of channels into the next.
bool continues_into_outer_axis(const Group& group, const SizeClass& sizes, AxisId down) {
  const auto continues = [&](const fuse::Node& node) {
    return crosswise_axis(group, node) != down ||
           fuse::linear_coefficient(node.index, {graph::Variable::Kind::Axis, down - 1}) ==
               group.extents[down];
  };
  return down > 0 && sizes.axis_limits[down] < kSide && std::ranges::all_of(group.nodes, continues);
}

/// The widest vector of an access that walks `down` and the axis before it as one.
std::int64_t vector_across_axes(const Group& group, const SizeClass& sizes, const fuse::Node& access,
                                AxisId down) {
  const Expr start = access.index - Expr::axis(down) - group.extents[down] * Expr::axis(down - 1);
  if (!group.arguments[access.number].aligned) return 1;
  return std::min({sizes.multiple_of(start), sizes.multiple_of(group.extents[down - 1] * group.extents[down]),
                   full_vector(access.dtype)});
}

bool uses_any(const Group& group, NodeId user, const std::set<NodeId>& values) {
  std::vector<bool> uses(user + 1);
  for (NodeId id = 0; id <= user; ++id) {
    uses[id] = std::ranges::any_of(group[id].operands,
                                   [&](NodeId operand) { return uses[operand] || values.contains(operand); });
  }
  return uses[user];
}

/// The values that are computed in the order of reading, and then transposed: the crosswise loads, or else
/// what follows from them, if that takes fewer bytes.
std::vector<NodeId> values_to_transpose(const Group& group, AxisId down) {
  const AxisSet both = fuse::axis_set({down, group.rank() - 1});
  std::vector<bool> is_crosswise(group.nodes.size());  // it has such a load beneath it
  std::vector<bool> is_pinned(group.nodes.size());     // to the order of writing
  std::set<NodeId> loads;
  std::set<NodeId> results;
  for (NodeId id = 0; id < std::ssize(group.nodes); ++id) {
    const fuse::Node& node = group[id];
    is_crosswise[id] = node.kind == Kind::Load && crosswise_axis(group, node) == down;
    if (is_crosswise[id]) {
      loads.insert(id);
      continue;
    }
    is_pinned[id] = node.kind == Kind::Store ||
                    (node.kind == Kind::Load &&
                     (fuse::contains(node.axes, both) || group.arguments[node.number].aliased));
    for (const NodeId operand : node.operands) {
      is_crosswise[id] = is_crosswise[id] || is_crosswise[operand];
      is_pinned[id] = is_pinned[id] || is_pinned[operand];
    }
    for (const NodeId operand : node.operands) {
      if (is_pinned[id] && is_crosswise[operand] && !is_pinned[operand]) results.insert(operand);
    }
  }
  const auto bytes_of = [&](const std::set<NodeId>& nodes) {
    int bytes = 0;
    for (const NodeId node : nodes) bytes += size_of(group[node].dtype);
    return bytes;
  };
  // One that another uses would have to be transposed back.
  const auto is_computed_apart = [&](NodeId result) { return !uses_any(group, result, results); };
  const bool takes_results =
      bytes_of(results) < bytes_of(loads) && std::ranges::all_of(results, is_computed_apart);
  const std::set<NodeId>& chosen = takes_results ? results : loads;
  return {chosen.begin(), chosen.end()};
}

/// What passes through a buffer, on its way into the order of the loops or out of it.
struct Transposed {
  std::vector<NodeId> values;
  std::vector<NodeId> stores;  // whose operands do
};

/// Gives each crosswise store a copy of its operand, which no other user reads in the other order.
Transposed prepare_transposes(Schedule& schedule, AxisId down) {
  Group& group = schedule.group;
  Transposed transposed{values_to_transpose(group, down)};
  for (const NodeId id : group.nodes_of(Kind::Store)) {
    if (crosswise_axis(group, group[id]) != down) continue;
    fuse::Node store = group[id];
    group.nodes[id] = {.kind = Kind::Apply, .dtype = store.dtype, .operands = store.operands};
    group.nodes[id].op = graph::Op::Cast;
    group.nodes[id].axes = store.axes;
    store.operands = {id};
    transposed.stores.push_back(std::ssize(group.nodes));
    group.nodes.push_back(std::move(store));
  }
  schedule.placements.resize(group.nodes.size());
  return transposed;
}

/// Spreads a tile over the threads, with vectors along `inner`.
Nest map_to_threads(AxisTree& tree, Nest nest, AxisId outer, AxisId inner, std::int64_t lanes,
                    std::int64_t count) {
  NestEditor editor(tree, nest);
  editor.reorder({outer, inner});
  const auto [repeats, threads] = editor.split(editor.merge({outer, vectorize(editor, inner, lanes)}), count);
  editor.parallelize(repeats, Parallel::Unroll);
  editor.parallelize(threads, Parallel::Thread);
  return nest;
}

/// Cuts a tile into squares of one vector by one vector.
void transpose_in_registers(Schedule& schedule, Nest squares, AxisId row, AxisId column, AxisId down) {
  NestEditor editor(schedule.tree, squares);
  const auto [square_rows, inner_row] = editor.split(row, kCpuVector);
  const auto [square_columns, inner_column] = editor.split(column, kCpuVector);
  editor.reorder({square_rows, square_columns, inner_row, inner_column});
  Nest reading = squares;
  std::swap(reading.end()[-1], reading.end()[-2]);
  squares.back().parallel = reading.back().parallel = Parallel::Vectorize;
  const Transposed transposed = prepare_transposes(schedule, down);
  const Group& group = schedule.group;
  unroll_square_if_brief(reading, group, transposed.values);
  unroll_square_if_brief(squares, group, group.nodes_of(Kind::Store), transposed.values);
  schedule.follow(squares);
  const auto transpose = [&](NodeId value, const Nest& from) {
    schedule.cache(value, from, static_cast<int>(squares.size()) - 2, Memory::Registers);
    schedule.placements[value].is_transposed = true;
  };
  for (const NodeId value : transposed.values) transpose(value, reading);
  for (const NodeId store : transposed.stores) {
    transpose(group[store].operands.front(), squares);
    schedule.placements[store].loops = reading;
  }
}

void transpose_in_shared_memory(const TransposeParameters& parameters, Schedule& schedule, const Nest& tiled,
                                AxisId row, AxisId column) {
  const Group& group = schedule.group;
  const Nest writing =
      map_to_threads(schedule.tree, tiled, row, column, parameters.write_vector, parameters.threads);
  const Nest reading =
      map_to_threads(schedule.tree, tiled, column, row, parameters.read_vector, parameters.threads);
  const Transposed transposed = prepare_transposes(schedule, parameters.read_axis);
  schedule.follow(writing);
  std::int64_t shared_bytes = 0;
  const auto transpose_if_it_fits = [&](NodeId value, const Nest& from) {
    // One more bank a row puts the elements of a column in different banks.
    const std::int64_t element = size_of(group[value].dtype);
    const std::int64_t pitch = parameters.height + std::max<std::int64_t>(kBankBytes / element, 1);
    if (shared_bytes + parameters.width * pitch * element > kSharedBudget) return false;
    shared_bytes += parameters.width * pitch * element;
    schedule.cache(value, from, 1, Memory::Shared);
    schedule.placements[value].layout = Expr::axis(column) * pitch + Expr::axis(row);
    schedule.placements[value].layout_size = parameters.width * pitch;
    return true;
  };
  // These come first, since the first cache gathers the sectors of scattered loads, but not those of stores.
  for (const NodeId store : transposed.stores) {
    if (transpose_if_it_fits(group[store].operands.front(), writing))
      schedule.placements[store].loops = reading;
  }
  for (const NodeId value : transposed.values) transpose_if_it_fits(value, reading);
  const std::vector<NodeId> loads = group.nodes_of(Kind::Load);
  for (const NodeId load : loads) {
    if (crosswise_axis(group, group[load]) != parameters.read_axis && group[load].axes == group.all_axes() &&
        loads.size() <= kMostLoadsFirst)
      schedule.cache(load, writing, 1, Memory::Registers);
  }
}

}  // namespace

Choice<TransposeParameters> choose_transpose(const Group& group, const SizeClass& sizes,
                                             const Machine& machine) {
  if (main_reduction(group) != nullptr) return "the group has a reduction";
  const auto crosswise = std::ranges::find_if(
      group.nodes, [&](const fuse::Node& node) { return crosswise_axis(group, node) >= 0; });
  if (crosswise == group.nodes.end()) return "no access is contiguous along another axis than the rest";
  const AxisId down = crosswise_axis(group, *crosswise);
  const AxisId across = group.rank() - 1;
  const bool has_two_axes = machine.target.is_gpu() && continues_into_outer_axis(group, sizes, down);
  const std::int64_t longest =
      fuse::saturating_mul(sizes.axis_limits[down], has_two_axes ? sizes.axis_limits[down - 1] : 1);
  if (std::min(longest, sizes.axis_limits[across]) <= kShortAxis)
    return "one of the two axes is too short to fill a tile";
  if (!machine.target.is_gpu()) {
    const auto side = [&](AxisId axis, std::int64_t most) {
      return round_up(std::min(sizes.axis_limits[axis], most), kCpuVector);
    };
    return TransposeParameters{down, side(down, kCpuHeight), side(across, kCpuWidth), kCpuVector, kCpuVector};
  }

  // Where one axis is short, the tile grows along the other.
  const auto side_for = [](std::int64_t limit) { return ceil_power_of_two(std::min(limit, kSide)); };
  const std::int64_t height =
      side_for(longest) < kSide ? side_for(longest) : kSide * kSide / side_for(sizes.axis_limits[across]);
  return TransposeParameters{.read_axis = down,
                             .height = height,
                             .width = kSide * kSide / height,
                             .read_vector = has_two_axes ? vector_across_axes(group, sizes, *crosswise, down)
                                                         : gpu_vector(group, sizes, down),
                             .write_vector = gpu_vector(group, sizes, across),
                             .threads = kThreads,
                             .read_axes = has_two_axes ? 2 : 1};
}

void apply(const TransposeParameters& parameters, Schedule& schedule, const plan::Target& target) {
  const Group& group = schedule.group;
  const AxisId down = parameters.read_axis;
  const AxisId across = group.rank() - 1;
  Nest tiled = loops_over(group.all_axes());
  NestEditor editor(schedule.tree, tiled);
  const std::vector<AxisId> read =
      parameters.read_axes == 2 ? std::vector{down - 1, down} : std::vector{down};
  const auto [tile_rows, row] = editor.split(editor.merge(read), parameters.height);
  const auto [tile_columns, column] = editor.split(across, parameters.width);
  std::vector<AxisId> tiles = axes_in(group.all_axes() & ~fuse::axis_set(read) & ~fuse::axis_bit(across));
  tiles.insert(tiles.end(), {tile_rows, tile_columns});
  editor.parallelize(editor.merge(tiles), Parallel::Block);
  blocks_first_vector_last(tiled);
  if (target.is_gpu()) {
    transpose_in_shared_memory(parameters, schedule, tiled, row, column);
  } else {
    transpose_in_registers(schedule, tiled, row, column, down);
  }
}

std::string describe(const TransposeParameters& parameters) {
  return describe({{"height", parameters.height},
                   {"width", parameters.width},
                   {"read_vector", parameters.read_vector},
                   {"write_vector", parameters.write_vector},
                   {"threads", parameters.threads},
                   {"read_axes", parameters.read_axes}});
}

}  // namespace surefuse::schedule
