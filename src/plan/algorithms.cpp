#include <limits>
#include <map>
#include <optional>

#include "graph/extreme.h"
#include "plan/order.h"
#include "plan/passes.h"
#include "plan/plan.h"
#include "plan/variance.h"

namespace surefuse::plan {
namespace {

using graph::Literal;
using graph::Node;
using graph::Op;
using graph::ValueId;
using Results = std::vector<ValueId>;

// Two short axes are more likely one image's height and width, which lie together in every layout.
constexpr std::int64_t kLeastPlane = 32;
constexpr std::int64_t kLeastPlaneOfOneAxis = 1024;

/// A reduction in two levels. The second still has the operand of the whole.
struct Planes {
  Node within;
  Node across;
};

class AlgorithmChooser {
 public:
  AlgorithmChooser(const Rewritten& source, std::span<const std::int64_t> symbols,
                   std::span<const int> fastest_axes, bool restructures)
      : source_(source.program),
        symbols_(symbols),
        restructures_(restructures),
        directions_(find_directions(source_, symbols, fastest_axes)),
        out_(source) {}

  Rewritten run() {
    return out_.run([&](ValueId id, Node node) {
      if (node.op == Op::Result) return result(id, std::move(node));
      if (node.op == Op::Scatter && is_empty(node.operands[graph::kScatterSource])) return node.operands[0];
      if (!graph::is_reduction(node.op)) return follow_means(id, std::move(node));
      Results results = replace(id, node);
      if (results.empty()) return out_.add(std::move(node));
      return results_.emplace(id, std::move(results)).first->second.front();
    });
  }

 private:
  bool is_empty(ValueId added) const {
    return graph::evaluate(graph::product(out_[added].shape), symbols_) == 0;
  }

  /// The values that stand for a reduction's results, or none to keep it.
  Results replace(ValueId id, const Node& node) {
    const std::int64_t elements = graph::evaluate(length_of(node), symbols_);
    if (elements == 0) return over_nothing(node);
    if (!restructures_) return {};
    if (elements == 1) return over_one_element(node);
    const bool is_row = directions_[id] == Direction::AlongRows;
    const std::optional<Planes> planes = is_row ? in_planes(node) : std::nullopt;
    if (planes && node.op == Op::Sum)
      return {out_.add(with_operand(planes->across, out_.add(planes->within)))};
    if (node.op != Op::Welford) return {};
    if (!planes && (elements > kLongestRow || directions_[id] == Direction::DownColumns)) return {};
    const ValueId count = count_of(node);
    const auto [mean, m2] =
        planes ? moments_by_planes(*planes) : moments_in_two_passes(out_, node, elements, count);
    return {mean.high, m2, out_.add(Op::Expand, DType::I64, node.shape, {count}), mean.low};
  }

  graph::Expr length_of(const Node& reduction) const {
    graph::Expr length = 1;
    for (const int axis : reduction.axes) length = length * out_[reduction.operands[0]].shape[axis];
    return length;
  }
  ValueId count_of(const Node& reduction) {
    return out_.add({.op = Op::Extent, .dtype = DType::I64, .sizes = {length_of(reduction)}});
  }
  static Node with_operand(Node node, ValueId operand) {
    node.operands = {operand};
    return node;
  }

  /// A reduction over channels and pixels takes each channel's plane, and then the channels. No one order of
  /// the flattened axes would suit both of the layouts that images have.
  std::optional<Planes> in_planes(const Node& node) const {
    const graph::Shape& shape = out_[node.operands[0]].shape;
    if (!graph::is_float(node.dtype) || node.axes.size() == shape.size()) return std::nullopt;
    std::vector<int> long_axes = node.axes;
    std::erase_if(long_axes, [&](int axis) { return graph::evaluate(shape[axis], symbols_) == 1; });
    if (long_axes.size() < 2) return std::nullopt;

    Planes planes{node, node};
    planes.within.shape = shape;
    std::erase_if(planes.within.axes, [&](int axis) { return axis <= long_axes.front(); });
    for (const int axis : planes.within.axes) planes.within.shape[axis] = 1;
    const std::int64_t least = long_axes.size() == 2 ? kLeastPlaneOfOneAxis : kLeastPlane;
    return graph::evaluate(length_of(planes.within), symbols_) >= least ? std::optional(planes)
                                                                        : std::nullopt;
  }

  Moments moments_by_planes(const Planes& planes) {
    const Node& within = planes.within;
    const std::int64_t elements = graph::evaluate(length_of(within), symbols_);
    Moments parts;
    if (elements <= kLongestRow) {
      parts = moments_in_two_passes(out_, within, elements, count_of(within));
    } else {
      const ValueId all = out_.add(within);
      const auto part = [&](int number) {
        return out_.add({Op::Result, within.dtype, within.shape, {all}, {number}});
      };
      parts = {{part(0), part(graph::kLowPartOfMean)}, part(1)};
    }
    const Node across = with_operand(planes.across, parts.mean.high);
    const ValueId part_count = count_of(within);
    return merge_moments(out_, across, parts, part_count, count_of(across));
  }

  ValueId result(ValueId id, Node node) {
    const ValueId reduction = source_[id].operands[0];
    const bool is_mean = source_[reduction].op == Op::Welford && node.axes[0] == 0;
    if (const auto replaced = results_.find(reduction); replaced != results_.end()) {
      const Results& all = replaced->second;
      if (is_mean && std::ssize(all) > graph::kLowPartOfMean) low_parts_[id] = all[graph::kLowPartOfMean];
      return all[node.axes[0]];
    }
    if (is_mean) {
      low_parts_[id] = out_.add({Op::Result, node.dtype, node.shape, node.operands, {graph::kLowPartOfMean}});
    }
    return out_.add(std::move(node));
  }

  /// Takes the low part of a variance's mean through the same views, to where the mean is subtracted.
  ValueId follow_means(ValueId id, Node node) {
    const auto low = node.operands.empty() ? low_parts_.end() : low_parts_.find(source_[id].operands.back());
    if (low == low_parts_.end()) return out_.add(std::move(node));
    if (node.op == Op::Sub)
      return deviation(out_, node.operands[0], {node.operands[1], low->second}, node.shape);
    if (graph::is_view(node.op) && node.operands.size() == 1) {
      Node view = node;
      view.operands = {low->second};
      low_parts_[id] = out_.add(std::move(view));
    }
    return out_.add(std::move(node));
  }

  /// The result has the dtype and shape of `a`.
  ValueId apply(Op op, ValueId a, ValueId b) { return out_.add({op, out_[a].dtype, out_[a].shape, {a, b}}); }

  ValueId filled(const Node& like, DType dtype, double value) {
    return out_.add(Op::Expand, dtype, like.shape, {out_.constant(Literal::of_real(dtype, value))});
  }

  Results over_nothing(const Node& node) {
    if (!graph::has_several_results(node.op))
      return {out_.add(Op::Expand, node.dtype, node.shape,
                       {out_.constant(graph::identity_of(node.op, node.dtype))})};
    const ValueId zero = filled(node, DType::I64, 0);
    if (node.op != Op::Welford) return {filled(node, node.dtype, 0), zero};
    return {filled(node, node.dtype, std::numeric_limits<double>::quiet_NaN()), filled(node, node.dtype, 0),
            zero};
  }

  /// Gives the bits that a longer reduction would, had the other elements been the identity.
  Results over_one_element(const Node& node) {
    const ValueId x = out_.add(Op::Reshape, node.dtype, node.shape, node.operands);
    switch (node.op) {
      case Op::Sum:
      case Op::Cumsum: return {apply(Op::Add, x, out_.constant(Literal::of_real(node.dtype, 0)))};
      case Op::Welford: return {x, apply(Op::Sub, x, x), filled(node, DType::I64, 1)};
      case Op::ArgMax:
      case Op::ArgMin: return {x, filled(node, DType::I64, 0)};
      default: return {x};
    }
  }

  const graph::Program& source_;
  std::span<const std::int64_t> symbols_;
  bool restructures_;
  std::vector<Direction> directions_;
  Rewriter out_;
  std::map<ValueId, Results> results_;
  std::map<ValueId, ValueId> low_parts_;  // for a mean in the source program, or a view of one
};

}  // namespace

Rewritten choose_algorithms(const Rewritten& source, std::span<const std::int64_t> symbols,
                            std::span<const int> fastest_axes, bool restructures) {
  return AlgorithmChooser(source, symbols, fastest_axes, restructures).run();
}

}  // namespace surefuse::plan
