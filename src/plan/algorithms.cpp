#include <algorithm>
#include <limits>
#include <map>

#include "plan/extreme.h"
#include "plan/order.h"
#include "plan/passes.h"
#include "plan/plan.h"

namespace surefuse::plan {
namespace {

using graph::Literal;
using graph::Node;
using graph::Op;
using graph::ValueId;
using Results = std::vector<ValueId>;

struct Moments {
  ValueId mean;
  ValueId m2;  // the sum of the squared deviations
};

class AlgorithmChooser {
 public:
  AlgorithmChooser(const Rewritten& source, std::span<const std::int64_t> symbols,
                   std::span<const int> fastest_axes, bool has_long_lanes)
      : source_(source.program),
        symbols_(symbols),
        fastest_axes_(follow_fastest_axes(source_, fastest_axes)),
        has_long_lanes_(has_long_lanes),
        out_(source) {}

  Rewritten run() {
    return out_.run([&](ValueId id, Node node) {
      if (node.op == Op::Result) {
        const auto replaced = results_.find(source_[id].operands[0]);
        return replaced == results_.end() ? out_.add(std::move(node)) : replaced->second[node.axes[0]];
      }
      if (!graph::is_reduction(node.op)) return out_.add(std::move(node));
      Results results = replace(id, node);
      if (results.empty()) return out_.add(std::move(node));
      return results_.emplace(id, std::move(results)).first->second.front();
    });
  }

 private:
  /// The values that stand for a reduction's results, or none to keep it.
  Results replace(ValueId id, const Node& node) {
    const graph::Expr length = reduced_length(source_, source_[id]);
    const std::int64_t elements = graph::evaluate(length, symbols_);
    if (elements == 0) return over_nothing(node);
    if (!source_.schedule.empty()) return {};
    if (elements == 1) return over_one_element(node);
    const bool on_chip = elements <= kLongestRow && !runs_down_columns(source_, source_[id], fastest_axes_);
    return node.op == Op::Welford && on_chip ? variance_in_two_passes(node, length) : Results{};
  }

  /// The result has the dtype and shape of `a`.
  ValueId apply(Op op, ValueId a, ValueId b) { return out_.add({op, out_[a].dtype, out_[a].shape, {a, b}}); }

  ValueId filled(const Node& like, DType dtype, double value) {
    return out_.add(Op::Expand, dtype, like.shape, {out_.constant(Literal::of_real(dtype, value))});
  }

  Results over_nothing(const Node& node) {
    if (node.op == Op::Max || node.op == Op::Min) {
      return {out_.add(Op::Expand, node.dtype, node.shape,
                       {out_.constant(extreme(node.dtype, node.op == Op::Min))})};
    }
    if (!graph::has_several_results(node.op)) {
      return {filled(node, node.dtype, node.op == Op::Prod || node.op == Op::All ? 1 : 0)};
    }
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

  /// Three instructions an element and two plain sums, against Welford's six and a division.
  Results variance_in_two_passes(const Node& node, const graph::Expr& length) {
    const ValueId x = node.operands[0];
    graph::Shape kept_shape = out_[x].shape;
    for (const int axis : node.axes) kept_shape[axis] = 1;
    const auto sum = [&](ValueId operand) {
      return out_.add({Op::Sum, node.dtype, node.shape, {operand}, node.axes});
    };

    const ValueId count = out_.add({.op = Op::Extent, .dtype = DType::I64, .sizes = {length}});
    const ValueId divisor = out_.add(Op::Cast, node.dtype, {}, {count});
    const ValueId mean = apply(Op::Div, sum(x), divisor);
    const ValueId centre =
        node.shape == kept_shape ? mean : out_.add(Op::Reshape, node.dtype, kept_shape, {mean});
    const ValueId deviation = apply(Op::Sub, x, centre);
    Moments found{mean, sum(apply(Op::Mul, deviation, deviation))};
    if (has_long_lanes_ && node.dtype == DType::F32) found = corrected(found, sum(deviation), divisor);
    return {found.mean, found.m2, out_.add(Op::Expand, DType::I64, node.shape, {count})};
  }

  /// Takes out the mean's rounding error, which the deviations add up to, and which can swamp a small spread.
  Moments corrected(Moments rough, ValueId deviations, ValueId count) {
    const graph::Shape shape = out_[rough.mean].shape;
    const ValueId zero = out_.constant(Literal::of_real(DType::F32, 0));
    // Under a spread that is greater than the mean, or not finite, the deviations' sum is only noise.
    const ValueId level = apply(Op::Mul, apply(Op::Mul, rough.mean, rough.mean), count);
    const ValueId mean_dominates = out_.add(Op::Less, DType::Bool, shape, {rough.m2, level});
    const ValueId excess = out_.add(Op::Where, DType::F32, shape, {mean_dominates, deviations, zero});
    const ValueId error = apply(Op::Div, excess, count);
    const ValueId m2 = apply(Op::Sub, rough.m2, apply(Op::Mul, error, excess));
    return {apply(Op::Add, rough.mean, error), apply(Op::Maximum, m2, zero)};
  }

  const graph::Program& source_;
  std::span<const std::int64_t> symbols_;
  std::vector<int> fastest_axes_;
  bool has_long_lanes_;
  Rewriter out_;
  std::map<ValueId, Results> results_;
};

}  // namespace

Rewritten choose_algorithms(const Rewritten& source, std::span<const std::int64_t> symbols,
                            std::span<const int> fastest_axes, bool has_long_lanes) {
  return AlgorithmChooser(source, symbols, fastest_axes, has_long_lanes).run();
}

}  // namespace surefuse::plan
