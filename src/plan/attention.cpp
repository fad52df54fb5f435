// Decides how attention is computed, and adds the summaries of its masks. None of that changes a query's
// bits.
#include "graph/attention.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <utility>

#include "graph/binding.h"
#include "plan/passes.h"
#include "plan/tiled.h"
#include "plan/tiles.h"
#include "plan/views.h"
#include "support/integers.h"

namespace surefuse::plan {
namespace {

using graph::AttentionPass;
using graph::Expr;
using graph::Literal;
using graph::Node;
using graph::Op;
using graph::Shape;
using graph::ValueId;
using Results = std::vector<ValueId>;

constexpr int kRank = 5;
constexpr int kHeadAxis = 1;
constexpr int kGroupAxis = 2;
constexpr int kQueryAxis = 3;
constexpr int kKeyAxis = 4;

// The accumulators of a larger head do not fit in registers, and the gradients of keys and values are two.
constexpr std::int64_t kLargestHead = 256;
constexpr std::int64_t kLargestHeadWithGradients = 128;
// Up to this many queries of a group of heads share one tile, and so one pass over their keys.
constexpr std::int64_t kMostFoldedRows = 128;

/// Both passes replace an attention's `Result` nodes by what they have made for it.
template <class Replace>
Rewritten replace_attention(const Rewritten& source, Rewriter& out, const Replace& replace) {
  std::map<ValueId, Results> replaced;
  return out.run([&](ValueId id, Node node) {
    if (node.op == Op::Attention) {
      if (std::optional<Results> results = replace(id, node))
        return (replaced[id] = std::move(*results)).front();
    } else if (node.op == Op::Result && replaced.contains(source.program[id].operands[0])) {
      return replaced[source.program[id].operands[0]][node.axes[0]];
    }
    return out.add(std::move(node));
  });
}

bool fits_tiles(const graph::Program& program, const Node& attention, std::span<const std::int64_t> symbols,
                std::int64_t largest) {
  const auto fits = [&](int operand) {
    const Shape& shape = program[attention.operands[operand]].shape;
    return graph::evaluate(graph::product(shape), symbols) > 0 &&
           graph::evaluate(shape.back(), symbols) <= largest &&
           graph::evaluate(shape[kQueryAxis], symbols) < kNoKey;
  };
  return pass_of(attention) != AttentionPass::ScoreGradient && fits(graph::kQuery) && fits(graph::kKey) &&
         fits(graph::kValue);
}

class Arranger {
 public:
  Arranger(const Rewritten& source, std::span<const std::int64_t> symbols, const Target& target)
      : source_(source), symbols_(symbols), target_(target), out_(source) {}

  Rewritten run() {
    return replace_attention(source_, out_,
                             [&](ValueId, const Node& node) { return std::optional(arrange(node)); });
  }

 private:
  std::int64_t value_of(const Expr& size) const { return graph::evaluate(size, symbols_); }
  Shape shape_of(ValueId x) const {
    Shape shape = out_[x].shape;
    shape.insert(shape.begin(), kRank - shape.size(), 1);
    return shape;
  }
  bool is_constant(ValueId x) const { return out_[x].op == Op::Constant; }

  /// All layers that have one mask thus share its summary.
  ValueId shared(const Node& node) {
    const auto same = std::ranges::find(made_, node, &std::pair<Node, ValueId>::first);
    if (same != made_.end()) return same->second;
    return made_.emplace_back(node, out_.add(node)).second;
  }
  ValueId number(DType dtype, double value) {
    return shared({.op = Op::Constant, .dtype = dtype, .literal = Literal::of_real(dtype, value)});
  }
  ValueId apply(Op op, DType dtype, std::vector<ValueId> operands) {
    Shape shape(kRank, 1);
    for (const ValueId operand : operands) {
      const Shape own = shape_of(operand);
      for (int axis = 0; axis < kRank; ++axis) shape[axis] = own[axis] == 1 ? shape[axis] : own[axis];
    }
    return shared({op, dtype, std::move(shape), std::move(operands)});
  }
  ValueId positions(int axis, const Expr& extent) {
    Shape shape(kRank, 1);
    shape[axis] = extent;
    const ValueId wide =
        shared({Op::Reshape, DType::I64, std::move(shape), {shared({Op::Iota, DType::I64, {extent}})}});
    return apply(Op::Cast, DType::I32, {wide});
  }
  ValueId reduce(Op op, ValueId x, int axis) {
    Shape shape = shape_of(x);
    if (value_of(shape[axis]) == 1) return x;
    shape[axis] = 1;
    return shared({op, out_[x].dtype, std::move(shape), {x}, {axis}});
  }

  /// Replaces the mask by all that hides a key, and adds what each query or key sees.
  void summarize(Node& node) {
    std::vector<ValueId>& operands = node.operands;
    const Expr queries = out_[operands[graph::kQuery]].shape[kQueryAxis];
    const Expr keys = out_[operands[graph::kKey]].shape[kQueryAxis];
    const bool is_by_key = pass_of(node) == AttentionPass::KeyGradient;
    const ValueId query = positions(kQueryAxis, queries);
    const ValueId key = positions(kKeyAxis, keys);
    const ValueId zero = number(DType::I32, 0);
    const ValueId yes = number(DType::Bool, 1);

    std::optional<ValueId> visible;
    const auto require = [&](ValueId condition) {
      visible = visible ? apply(Op::And, DType::Bool, {*visible, condition}) : condition;
    };
    const ValueId bias = operands[graph::kBias];
    if (out_[operands[graph::kMask]] != out_[yes]) require(operands[graph::kMask]);
    if (!is_constant(bias) || std::isinf(out_[bias].literal.real()))
      require(apply(Op::NotEqual, DType::Bool, {bias, number(DType::F32, -HUGE_VAL)}));
    const bool is_causal = node.axes[1] != 0;
    if (!visible) {
      const Expr end = is_by_key ? queries : keys;
      const ValueId last = shared(
          {Op::Cast, DType::I32, {}, {shared({.op = Op::Extent, .dtype = DType::I64, .sizes = {end - 1}})}});
      operands.insert(
          operands.end(),
          {is_causal && is_by_key ? key : zero,
           is_causal && !is_by_key ? apply(Op::Minimum, DType::I32, {query, last}) : last, yes, zero});
      return;
    }
    if (is_causal) require(apply(Op::LessEqual, DType::Bool, {key, query}));

    const int axis = is_by_key ? kQueryAxis : kKeyAxis;
    const auto over_seen = [&](Op op, ValueId seen, double otherwise) {
      const ValueId all = apply(Op::Where, DType::I32, {*visible, seen, number(DType::I32, otherwise)});
      return reduce(op, all, axis);
    };
    const ValueId position = is_by_key ? query : key;
    const ValueId first = over_seen(Op::Min, position, kNoKey);
    const ValueId last = over_seen(Op::Max, position, -1);
    const ValueId count = over_seen(
        Op::Sum, shared({Op::Expand, DType::I32, out_[position].shape, {number(DType::I32, 1)}}), 0);
    const ValueId sees_all = apply(Op::Less, DType::Bool, {apply(Op::Sub, DType::I32, {last, first}), count});
    operands[graph::kMask] = *visible;
    operands.insert(operands.end(),
                    {first, last, sees_all,
                     pass_of(node) == AttentionPass::Forward ? reduce(Op::Min, first, kQueryAxis) : zero});
  }

  /// The keys before their heads were repeated, as [B, H, 1, S, D], and how often that was.
  std::optional<std::pair<ValueId, Expr>> before_repeating(ValueId x) {
    const Shape wanted = out_[x].shape;
    while (out_[x].op == Op::Reshape) x = out_[x].operands[0];
    if (out_[x].op != Op::Expand || out_[x].shape.size() != kRank) return std::nullopt;
    Shape single = out_[x].shape;
    const Expr repeats = std::exchange(single[kGroupAxis], 1);
    const auto is_equal = [&](const Expr& a, const Expr& b) { return value_of(a) == value_of(b); };
    const bool fits = std::ranges::equal(shape_of(out_[x].operands[0]), single, is_equal) &&
                      is_equal(single[0], wanted[0]) && is_equal(single[3], wanted[3]) &&
                      is_equal(single[4], wanted[4]);
    return fits ? std::optional(std::pair(views_.reshaped(out_[x].operands[0], single), repeats))
                : std::nullopt;
  }

  /// Gives two neighbouring axes of all that has them other extents.
  void regroup(Node& node, int axis, const Expr& first, const Expr& second) {
    const Shape query = out_[node.operands[graph::kQuery]].shape;
    for (int i = 0; i < std::ssize(node.operands); ++i) {
      ValueId& operand = node.operands[i];
      Shape shape = shape_of(operand);
      if (i == graph::kKey || i == graph::kValue || value_of(shape[axis] * shape[axis + 1]) == 1) continue;
      std::copy_n(query.begin() + axis, 2, shape.begin() + axis);
      if (shape != out_[operand].shape) operand = out_.add(Op::Expand, out_[operand].dtype, shape, {operand});
      shape[axis] = first;
      shape[axis + 1] = second;
      operand = views_.reshaped(operand, std::move(shape));
    }
  }

  /// With few queries, the heads that share keys become more queries.
  void fold_heads(Node& node) {
    std::vector<ValueId>& operands = node.operands;
    const Shape origin = shape_of(operands[graph::kOrigin]);
    const auto query = [&] { return out_[operands[graph::kQuery]].shape; };
    const auto is_few = [&](const Expr& heads) {
      return value_of(heads * query()[kQueryAxis]) <= kMostFoldedRows;
    };
    if (value_of(origin[kGroupAxis]) > 1 || !is_few(query()[kGroupAxis])) return;
    const auto keys = before_repeating(operands[graph::kKey]);
    const auto values = before_repeating(operands[graph::kValue]);
    if (keys && values && value_of(keys->second) == value_of(values->second) &&
        value_of(origin[kHeadAxis]) == 1 && is_few(keys->second * query()[kGroupAxis])) {
      regroup(node, kHeadAxis, out_[keys->first].shape[kHeadAxis], keys->second * query()[kGroupAxis]);
      operands[graph::kKey] = keys->first;
      operands[graph::kValue] = values->first;
    }
    if (value_of(query()[kGroupAxis]) > 1)
      regroup(node, kGroupAxis, 1, query()[kGroupAxis] * query()[kQueryAxis]);
  }

  /// Whether too few tiles of queries are left to keep the SMs evenly busy.
  bool needs_segments(const Shape& query, const Expr& keys) const {
    const std::int64_t rows = value_of(query[kQueryAxis]);
    const std::int64_t tiles =
        value_of(query[0] * query[1] * query[2]) * ceil_quotient(rows, kMostFoldedRows);
    return target_.is_gpu() && value_of(keys) > kSegmentKeys &&
           tiles < (rows <= kMostFoldedRows / 2 ? 4 * target_.processors : target_.processors / 2);
  }

  Results add(Node node, const std::vector<std::pair<DType, Shape>>& types) {
    std::tie(node.dtype, node.shape) = types.front();
    const ValueId all = out_.add(std::move(node));
    Results results;
    for (const auto& [dtype, shape] : types)
      results.push_back(out_.add({Op::Result, dtype, shape, {all}, {static_cast<int>(results.size())}}));
    return results;
  }

  Results arrange(Node node) {
    const AttentionPass pass = pass_of(node);
    const DType dtype = node.dtype;
    const Shape result = node.shape;
    summarize(node);
    if (pass == AttentionPass::Forward) fold_heads(node);
    for (const int i : {graph::kQuery, graph::kKey, graph::kValue, graph::kGradient}) {
      ValueId& x = node.operands[i];
      if (i == graph::kGradient && pass == AttentionPass::Forward) continue;
      x = shared({Op::Operand, dtype, out_[x].shape, {x}, {static_cast<int>(OperandForm::RowMajor)}});
    }
    const Shape values = out_[node.operands[graph::kValue]].shape;
    if (pass == AttentionPass::QueryGradient) return add(std::move(node), {{dtype, result}});
    if (pass == AttentionPass::KeyGradient) return add(std::move(node), {{dtype, result}, {dtype, values}});

    const auto ending_in = [](Shape shape, const Shape& tail) {
      shape.pop_back();
      shape.insert(shape.end(), tail.begin(), tail.end());
      return shape;
    };
    const Shape query = out_[node.operands[graph::kQuery]].shape;
    if (needs_segments(query, values[kQueryAxis])) {
      const Expr segments = graph::ceil_div(values[kQueryAxis], kSegmentKeys);
      const Shape statistics = ending_in(query, {segments});
      node.axes[0] = static_cast<int>(AttentionPass::Segments);
      node.operands = add(node, {{DType::F32, ending_in(query, {segments, values.back()})},
                                 {DType::F32, statistics},
                                 {DType::F32, statistics}});
      node.axes = {static_cast<int>(AttentionPass::Merge), 0};
    }
    const Results folded = add(
        std::move(node), {{dtype, ending_in(query, {values.back()})}, {DType::F32, ending_in(query, {1})}});
    return {views_.reshaped(folded[0], result), views_.reshaped(folded[1], ending_in(result, {1}))};
  }

  const Rewritten& source_;
  std::span<const std::int64_t> symbols_;
  const Target& target_;
  Rewriter out_;
  Views views_{out_};
  std::vector<std::pair<Node, ValueId>> made_;
};

}  // namespace

std::int64_t largest_tiled_head(DType dtype, bool has_gradients, const Target& target,
                                const MathOptions& math) {
  if (math.portable || !math.fma) return 0;
  if (!target.is_gpu()) return size_of(dtype) == 2 || dtype == DType::F32 ? kLargestHead : 0;
  if (size_of(dtype) != 2 || !target.has_wgmma) return 0;
  return has_gradients ? kLargestHeadWithGradients : kLargestHead;
}

Rewritten decompose_attention(const Rewritten& source, std::span<const std::int64_t> symbols,
                              const Target& target, const MathOptions& math, bool uses_tiles) {
  Rewriter out(source);
  return replace_attention(source, out, [&](ValueId id, const Node& node) -> std::optional<Results> {
    const std::int64_t largest =
        largest_tiled_head(node.dtype, pass_of(node) != AttentionPass::Forward, target, math);
    if (uses_tiles && fits_tiles(source.program, source.program[id], symbols, largest)) return std::nullopt;
    const graph::Program composition = graph::compose_attention(source.program, source.program[id]);
    std::vector<ValueId> added = node.operands;
    for (Node part : std::span(composition.nodes).subspan(added.size())) {
      for (ValueId& operand : part.operands) operand = added[operand];
      added.push_back(out.add(std::move(part)));
    }
    Results results;
    for (const graph::NamedValue& output : composition.outputs) results.push_back(added[output.value]);
    return results;
  });
}

Rewritten arrange_attention(const Rewritten& source, std::span<const std::int64_t> symbols,
                            const Target& target) {
  return Arranger(source, symbols, target).run();
}

}  // namespace surefuse::plan
