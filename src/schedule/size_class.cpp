#include "schedule/size_class.h"

#include <algorithm>

#include "support/format.h"
#include "support/integers.h"

namespace surefuse::schedule {
namespace {

using fuse::axis_bit;
using fuse::Node;

constexpr std::int64_t kLargestConstantMultiple = 1 << 10;
// Leaves room for the padding of a last tile.
constexpr std::int64_t kLargestNarrowIndex = (std::int64_t{1} << 31) - (1 << 24);
// No scheduler does anything new for more results than this.
constexpr std::int64_t kManyColumns = 1 << 20;

// A shorter row has few masks to save, and each length that is fixed is one more kernel.
constexpr std::int64_t kShortestFixedRow = 768;
// In a longer 16-bit row, 4-byte accesses do nearly as well as 8-byte ones, and so spare a class.
constexpr std::int64_t kLongestRowWithHalfVectors = 256;

/// The axis of a row, if all reductions are along the fastest axis alone; otherwise -1.
int only_row_axis(const Group& group) {
  const std::vector<NodeId> reductions = group.nodes_of(Node::Kind::Reduce);
  const auto is_along_it = [&](NodeId node) {
    return !group[node].is_scan() && group[node].reduced == std::vector{group.rank() - 1};
  };
  return !reductions.empty() && std::all_of(reductions.begin(), reductions.end(), is_along_it)
             ? group.rank() - 1
             : -1;
}

class Classifier {
 public:
  explicit Classifier(const Group& group) : group_(group) {}

  SizeClass run(bool for_any_loops) {
    for (const Expr& extent : group_.extents) {
      sizes_.axis_limits.push_back(
          limit(extent, for_any_loops ? ceil_power_of_two(group_.value_of(extent)) : kUnbounded));
    }
    if (!for_any_loops) record_limits();
    for (const Node& node : group_.nodes) {
      if (node.is_access() && (for_any_loops || has_fastest_axis(group_, node.axes)))
        record_access(node, for_any_loops);
    }
    sizes_.wide_index = largest_integer() > kLargestNarrowIndex;
    return std::move(sizes_);
  }

 private:
  static std::int64_t limit(const Expr& size, std::int64_t if_symbolic) {
    return size.constant().value_or(if_symbolic);
  }

  /// `bound` if the size is within it, and otherwise none.
  std::int64_t limit_if_within(const Expr& size, std::int64_t bound) const {
    return limit(size, group_.value_of(size) <= bound ? bound : kUnbounded);
  }

  void record_limits() {
    const Node* reduction = main_reduction(group_);
    const AxisSet reduced = reduction != nullptr ? fuse::axis_set(reduction->reduced) : 0;
    const Expr kept = group_.size_of(group_.all_axes() & ~reduced);
    sizes_.kept_limit = limit(kept, kUnbounded);
    if (reduction == nullptr) {
      sizes_.reduced_limit = 1;
      sizes_.kept_limit = limit_if_within(kept, kSmallKernel);
      for (const Node& node : group_.nodes) {
        const int axis =
            node.is_access() && has_fastest_axis(group_, node.axes) ? fuse::unit_stride_axis(node) : -1;
        if (axis >= 0 && group_.rank() > 1)
          sizes_.axis_limits[axis] = limit_if_within(group_.extents[axis], kShortAxis);
      }
      return;
    }
    const Expr length = group_.size_of(reduced);
    const std::int64_t top = plan::length_class(group_.value_of(length));
    if (reduction->is_scan()) {
      // A row of several tiles is a loop, whatever its length.
      const bool is_one_tile = top <= plan::kTiledScan.lanes * plan::kTiledScan.chunk;
      sizes_.reduced_limit = limit(length, is_one_tile ? ceil_power_of_two(top) : kUnbounded);
      return;
    }
    sizes_.reduced_limit = limit(length, top);
    if (const Node* nested = nested_reduction(group_)) {
      const Expr rows = group_.size_of(fuse::axis_set(nested->reduced));
      sizes_.nested_limit = limit(rows, ceil_power_of_two(group_.value_of(rows)));
    }
    if (has_fastest_axis(group_, reduced)) {
      sizes_.kept_limit = limit_if_within(kept, kSmallKernel / sizes_.reduced_limit);
    } else if (group_.value_of(kept) <= kManyColumns) {
      sizes_.kept_limit = limit(kept, ceil_power_of_two(group_.value_of(kept)));
    }
  }

  void record_access(const Node& access, bool for_any_loops) {
    const int axis = fuse::unit_stride_axis(access);
    if (axis < 0) return;
    // Nothing is gained by knowing more than the vector axis itself allows, and each fact makes more classes.
    const std::int64_t extent = group_.value_of(group_.extents[axis]);
    std::int64_t useful =
        for_any_loops ? plan::kWidestVector : power_of_two_factor(extent, plan::kWidestVector);
    if (useful < plan::kWidestVector && axis == only_row_axis(group_)) {
      // A long ragged row is shifted into alignment, whatever its length is a multiple of.
      if (ceil_power_of_two(extent) >= plan::kShortestRaggedRow) return;
      if (size_of(access.dtype) == 2 && extent > kLongestRowWithHalfVectors)
        useful = std::min<std::int64_t>(useful, 2);
    }
    const auto record = [&](const Expr& expr) {
      for (const graph::Term& term : expr.terms()) {
        if (term.coefficient % plan::kWidestVector == 0) continue;
        const Expr product = fuse::size_factors(term);
        const std::int64_t multiple = power_of_two_factor(group_.value_of(product), useful);
        if (!product.constant() && multiple > sizes_.multiple_of(product))
          sizes_.multiples[product] = multiple;
      }
    };
    record(group_.extents[axis]);
    fuse::for_each_expr(access, record);
  }

  std::int64_t largest_integer() const {
    const fuse::Ranges ranges = [&](graph::Variable variable) { return group_.range_of(variable); };
    std::int64_t largest = fuse::magnitude_of(group_.size_of(group_.all_axes()), ranges);
    for (const Node& node : group_.nodes) {
      fuse::for_each_expr(
          node, [&](const Expr& expr) { largest = std::max(largest, fuse::magnitude_of(expr, ranges)); });
    }
    return largest;
  }

  const Group& group_;
  SizeClass sizes_;
};

}  // namespace

std::int64_t SizeClass::multiple_of(const Expr& expr) const {
  std::int64_t common = kLargestConstantMultiple;
  for (const graph::Term& term : expr.terms()) {
    std::int64_t of_symbols = 1;
    for (const auto& [product, multiple] : multiples) {
      const std::vector<graph::Atom>& factors = product.terms().front().factors;
      if (std::includes(term.factors.begin(), term.factors.end(), factors.begin(), factors.end())) {
        of_symbols = std::max(of_symbols, multiple);
      }
    }
    common = std::min(common, power_of_two_factor(term.coefficient, kLargestConstantMultiple) * of_symbols);
  }
  return common;
}

Group with_full_rows_fixed(Group group) {
  const Node* reduction = main_reduction(group);
  if (reduction == nullptr || reduction->is_scan() || reduction->reduced != std::vector{group.rank() - 1})
    return group;
  const std::optional<graph::Variable> symbol = group.extents.back().variable();
  const std::int64_t length = group.value_of(group.extents.back());
  if (!symbol || length < kShortestFixedRow || length != plan::length_class(length)) return group;
  const auto fixed = [&](graph::Variable variable) {
    return variable == *symbol ? Expr(length) : Expr(variable);
  };
  for (Expr& extent : group.extents) extent = graph::substitute(extent, fixed);
  for (Node& node : group.nodes) fuse::replace_variables(node, fixed);
  return group;
}

SizeClass classify(const Group& group) { return Classifier(group).run(false); }

SizeClass classify_for_any_loops(const Group& group) { return Classifier(group).run(true); }

std::string describe(const Group& group, const SizeClass& sizes) {
  std::vector<std::string> facts;
  const auto bound = [&](const Expr& size, std::int64_t limit) {
    if (!size.constant() && limit != kUnbounded)
      facts.push_back(formatted("{} <= {}", group.spell(size), limit));
  };
  for (int axis = 0; axis < group.rank(); ++axis) bound(group.extents[axis], sizes.axis_limits[axis]);
  const Node* reduction = main_reduction(group);
  const AxisSet reduced = reduction != nullptr ? fuse::axis_set(reduction->reduced) : 0;
  bound(group.size_of(reduced), sizes.reduced_limit);
  bound(group.size_of(group.all_axes() & ~reduced), sizes.kept_limit);
  if (const Node* nested = nested_reduction(group))
    bound(group.size_of(fuse::axis_set(nested->reduced)), sizes.nested_limit);
  for (const auto& [product, multiple] : sizes.multiples) {
    facts.push_back(formatted("{} divides {}", multiple, group.spell(product)));
  }
  facts.emplace_back(sizes.wide_index ? "64-bit offsets" : "32-bit offsets");
  return join(facts, ", ");
}

const Node* main_reduction(const Group& group) {
  const auto rank = [&](const Node& node) {
    return std::pair(has_fastest_axis(group, fuse::axis_set(node.reduced)), node.order.is_fixed());
  };
  const Node* best = nullptr;
  for (const Node& node : group.nodes) {
    if (node.kind == Node::Kind::Reduce && (best == nullptr || rank(node) > rank(*best))) best = &node;
  }
  return best;
}

const Node* nested_reduction(const Group& group) {
  const Node* found = nullptr;
  for (const Node& node : group.nodes) {
    const bool is_nested = node.kind == Node::Kind::Reduce && node.loop_axes() != group.all_axes();
    if (is_nested && (found == nullptr || node.order.is_fixed())) found = &node;
  }
  return found;
}

bool moves_along_fastest_axis(const Group& group, const Node& access) {
  return std::ranges::any_of(graph::variables_of(access.index), [&](graph::Variable variable) {
    if (variable.kind == graph::Variable::Kind::Data) return has_fastest_axis(group, group[variable.id].axes);
    return variable.kind == graph::Variable::Kind::Axis && variable.id == group.rank() - 1;
  });
}

bool has_fastest_axis(const Group& group, AxisSet axes) {
  return group.rank() > 0 && fuse::contains(axes, axis_bit(group.rank() - 1));
}

}  // namespace surefuse::schedule
