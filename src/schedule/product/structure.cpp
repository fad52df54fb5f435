#include "schedule/product/structure.h"

#include <algorithm>

#include "support/integers.h"

namespace surefuse::schedule {
namespace {

using fuse::kColumnAxis;
using fuse::kDepthAxis;
using fuse::kRowAxis;
using Kind = fuse::Node::Kind;

// The tensor cores wait while these run: enough for a scale, a bias and the rounding.
constexpr int kMostStagingSteps = 4;

// Each class is a kernel of its own. Past these, more elements only mean more tiles.
constexpr std::int64_t kMostClassifiedRows = 4096;
constexpr std::int64_t kMostClassifiedColumns = 32768;
constexpr std::int64_t kFewestClassified = 8;
constexpr std::int64_t kWidestChunk = 64;
constexpr std::int64_t kLargestNarrowIndex = (std::int64_t{1} << 31) - (1 << 24);

ProductOperand describe_operand(const Group& group, int axis, std::vector<NodeId> parts, bool is_tf32,
                                const plan::Target& target) {
  ProductOperand operand{axis, std::move(parts)};
  const std::vector<NodeId> loads = loads_under(group, operand.parts);
  operand.is_ready_early = std::ranges::all_of(loads, [&](NodeId load) {
    return group.arguments[group[load].number].role() == fuse::Storage::Kind::Input;
  });
  operand.is_computed =
      std::ranges::any_of(operand.parts, [&](NodeId part) { return group[part].kind != Kind::Load; });
  operand.is_gathered = !operand.is_computed && !group[operand.parts.front()].operands.empty();
  operand.depth_is_inner = is_tf32 || std::ranges::none_of(loads, [&](NodeId load) {
                             return fuse::unit_stride_axis(group[load]) == axis &&
                                    (group[load].axes & fuse::axis_bit(kDepthAxis)) != 0;
                           });
  for (const NodeId part : operand.parts) {
    const auto access = fuse::as_matrix_access(group, part, axis, kDepthAxis);
    if (access && access->second_is_inner == operand.depth_is_inner) operand.maps.push_back(*access);
  }
  if (!target.has_wgmma || operand.maps.size() != operand.parts.size()) operand.maps.clear();
  return operand;
}

/// The one node that uses this one, or -1.
NodeId only_user(const Group& group, NodeId node) {
  NodeId found = -1;
  for (NodeId user = node + 1; user < std::ssize(group.nodes); ++user) {
    if (std::ranges::count(group[user].operands, node) == 0) continue;
    if (found >= 0) return -1;
    found = user;
  }
  return found;
}

NodeId find_staged(const Group& group, NodeId product) {
  constexpr AxisSet kTile = 0b110;
  NodeId node = product;
  for (int step = 0; step < kMostStagingSteps; ++step) {
    const NodeId user = only_user(group, node);
    if (user < 0 || group[user].kind != Kind::Apply || graph::is_elementary(group[user].op)) break;
    const auto is_small = [&](NodeId operand) {
      return operand == node || !fuse::contains(group[operand].axes, kTile);
    };
    if (!std::ranges::all_of(group[user].operands, is_small)) break;
    if (size_of(group[user].dtype) == 2) return user;
    node = user;
  }
  return product;
}

std::int64_t limit_of(const Group& group, int axis) {
  const std::int64_t extent = group.value_of(group.extents[axis]);
  if (group.extents[axis].constant()) return extent;
  const bool is_of_weights = axis >= kColumnAxis && extent % kWidestChunk == 0;
  if (extent > (is_of_weights ? kMostClassifiedColumns : kMostClassifiedRows)) return kUnbounded;
  // A model's widths are few and round, and are known to three bits. The rest changes from call to call.
  if (is_of_weights) return round_up(extent, ceil_power_of_two(extent) / 8);
  return axis == fuse::kBatchAxis ? ceil_power_of_two(extent)
                                  : std::max(ceil_power_of_two(extent), kFewestClassified);
}

}  // namespace

std::vector<NodeId> loads_under(const Group& group, const std::vector<NodeId>& roots,
                                const std::vector<NodeId>& given) {
  std::vector<bool> needed(group.nodes.size());
  for (const NodeId root : roots) needed[root] = true;
  std::vector<NodeId> loads;
  for (NodeId node = std::ssize(needed) - 1; node >= 0; --node) {
    if (!needed[node] || std::ranges::count(given, node) != 0) continue;
    if (group[node].kind == Kind::Load) loads.insert(loads.begin(), node);
    for (const NodeId operand : group[node].operands) needed[operand] = true;
  }
  return loads;
}

ProductStructure find_structure(const Group& group, const plan::Target& target) {
  ProductStructure structure{.products = group.nodes_of(Kind::Product)};
  const fuse::Node& first = group[structure.products.front()];
  structure.dtype = group[first.operands[0]].dtype;
  structure.is_tf32 = first.number != 0;
  std::vector<NodeId> rights;
  for (const NodeId product : structure.products) {
    rights.push_back(group[product].operands[1]);
    structure.staged.push_back(find_staged(group, product));
  }
  structure.left = describe_operand(group, kRowAxis, {first.operands[0]}, structure.is_tf32, target);
  structure.right = describe_operand(group, kColumnAxis, std::move(rights), structure.is_tf32, target);
  return structure;
}

std::int64_t least_extent(const Group& group, const SizeClass& sizes, int axis) {
  const std::int64_t limit = std::min(sizes.axis_limits[axis], 2 * kMostClassifiedRows);
  return group.extents[axis].constant().value_or(limit <= kFewestClassified ? 1 : limit / 2 + 1);
}

void record_multiples(const Group& group, const Expr& expr, std::int64_t useful, SizeClass& sizes) {
  for (const graph::Term& term : expr.terms()) {
    const Expr product = fuse::size_factors(term);
    const std::int64_t multiple = power_of_two_factor(group.value_of(product), useful);
    const bool is_new =
        sizes.multiple_of(term.coefficient * product) < useful && multiple > sizes.multiple_of(product);
    if (!product.constant() && is_new) sizes.multiples[product] = multiple;
  }
}

void classify_accesses(const Group& group, AxisSet counted, AxisSet with_vectors, SizeClass& sizes) {
  const fuse::Ranges ranges = [&](graph::Variable variable) { return group.range_of(variable); };
  std::int64_t largest = fuse::magnitude_of(group.size_of(counted), ranges);
  for (const fuse::Node& node : group.nodes) {
    if (node.is_access() && (node.axes & with_vectors) != 0)
      record_multiples(group, node.index, plan::kWidestVector, sizes);
    fuse::for_each_expr(
        node, [&](const Expr& expr) { largest = std::max(largest, fuse::magnitude_of(expr, ranges)); });
  }
  for (const fuse::Symbol& symbol : group.symbols) largest = std::max(largest, symbol.value);
  sizes.wide_index = largest > kLargestNarrowIndex;
}

SizeClass classify_product(const Group& group) {
  SizeClass sizes;
  for (int axis = 0; axis < group.rank(); ++axis) sizes.axis_limits.push_back(limit_of(group, axis));
  for (const int axis : {kColumnAxis, kDepthAxis}) {
    const bool is_round = group.value_of(group.extents[axis]) % kWidestChunk == 0;
    record_multiples(group, group.extents[axis], is_round ? kWidestChunk : plan::kWidestVector, sizes);
  }
  classify_accesses(group, fuse::kResultAxes, fuse::axis_bit(kColumnAxis) | fuse::axis_bit(kDepthAxis),
                    sizes);
  return sizes;
}

}  // namespace surefuse::schedule
