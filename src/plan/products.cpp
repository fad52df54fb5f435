// Decides how each matrix product is computed. No choice that changes bits looks at the number of rows.
#include <algorithm>
#include <bit>
#include <map>
#include <set>

#include "graph/binding.h"
#include "plan/passes.h"
#include "plan/tiled.h"
#include "plan/tiles.h"
#include "plan/views.h"

namespace surefuse::plan {
namespace {

using graph::Expr;
using graph::Node;
using graph::Op;
using graph::Shape;
using graph::ValueId;

// So few terms cost less as elementwise work, which any kernel can take in, than a tile of padding.
constexpr std::int64_t kLongestUnrolledDepth = 8;
// The copy engine's coordinates have 32 bits.
constexpr std::int64_t kLongestTiledAxis = 1 << 30;

// A long K is cut into segments where a square result of this width would leave most SMs without a tile.
constexpr std::int64_t kLeastCutDepth = 16384;
constexpr std::int64_t kShortestSegment = 4096;
constexpr std::int64_t kResultsToFillGpu = 128 * 128 * 256;
constexpr std::int64_t kSegmentMultiple = 8;

// With more rows, several tiles would each compute the right operand again.
constexpr std::int64_t kMostRowsWithPrologue = 64;
constexpr int kLargestPrologue = 48;

class Decomposer {
 public:
  Decomposer(const Rewritten& source, std::span<const std::int64_t> symbols, const Target& target,
             const MathOptions& math)
      : symbols_(symbols), target_(target), math_(math), out_(source) {}

  Rewritten run(bool uses_tiles) {
    return out_.run([&](ValueId, Node node) {
      if (node.op != Op::Matmul) return out_.add(std::move(node));
      const std::int64_t depth = graph::evaluate(out_[node.operands[0]].shape.back(), symbols_);
      const std::int64_t results = graph::evaluate(graph::product(node.shape), symbols_);
      const auto is_long = [&](const Expr& extent) {
        return graph::evaluate(extent, symbols_) > kLongestTiledAxis;
      };
      const bool has_tiles = has_tiled_products(out_[node.operands[0]].dtype, target_, math_) && uses_tiles;
      // One chain would leave a CPU waiting for each term, and a dot product has no batch to agree with.
      const bool is_dot = is_tuned_for_cpu(target_, math_) && node.shape == Shape{1};
      if (!has_tiles || is_dot || depth == 0 || results == 0 || depth > kLongestTiledAxis ||
          std::ranges::any_of(node.shape, is_long)) {
        return as_sum(node);
      }
      return depth <= kLongestUnrolledDepth ? as_chain(node, depth) : out_.add(std::move(node));
    });
  }

 private:
  ValueId as_sum(const Node& product) {
    ValueId a = views_.widened(product.operands[0]);
    ValueId b = views_.widened(product.operands[1]);
    Shape terms = product.shape;
    terms.insert(terms.end() - 1, out_[a].shape.back());
    if (out_[a].shape.size() > 1 && out_[b].shape.size() > 2) b = views_.unsqueezed(b, 2);
    a = views_.unsqueezed(a, 0);
    const int axis = static_cast<int>(terms.size()) - 2;
    const ValueId products = out_.add(Op::Mul, DType::F32, std::move(terms), {a, b});
    return out_.add({Op::Sum, DType::F32, product.shape, {products}, {axis}});
  }

  ValueId as_chain(const Node& product, std::int64_t depth) {
    const ValueId a = views_.widened(product.operands[0]);
    const ValueId b = views_.widened(product.operands[1]);
    Shape shape = product.shape;
    if (out_[a].shape.size() == 1) shape.insert(shape.end() - 1, 1);
    ValueId sum = out_.constant(graph::Literal::of_real(DType::F32, 0));
    for (std::int64_t k = 0; k < depth; ++k)
      sum = out_.add(Op::Fma, DType::F32, shape, {views_.picked(a, 0, k), views_.picked(b, 1, k), sum});
    return views_.reshaped(sum, product.shape);
  }

  std::span<const std::int64_t> symbols_;
  const Target& target_;
  const MathOptions& math_;
  Rewriter out_;
  Views views_{out_};
};

class Arranger {
 public:
  Arranger(const Rewritten& source, std::span<const std::int64_t> symbols, const Target& target,
           const MathOptions& math)
      : source_(source.program), symbols_(symbols), target_(target), math_(math), out_(source) {
    for (const graph::NamedValue& output : source_.outputs) outputs_.insert(output.value);
  }

  Rewritten run() {
    return out_.run([&](ValueId id, Node node) {
      return node.op == Op::Matmul ? arrange(id, std::move(node)) : out_.add(std::move(node));
    });
  }

 private:
  std::int64_t value_of(const Expr& size) const { return graph::evaluate(size, symbols_); }

  ValueId arrange(ValueId id, Node product) {
    const Shape result = product.shape;
    ValueId a = product.operands[0];
    ValueId b = product.operands[1];
    const Shape left = out_[a].shape;
    // A batch that shares the right operand is only more rows.
    if (left.size() == 1 || (left.size() > 2 && out_[b].shape.size() == 2)) {
      const Expr rows = graph::product(std::span(left).first(left.size() - 1));
      a = once(Op::Reshape, a, [&] { return views_.reshaped(a, {rows, left.back()}); });
      product.shape.resize(out_[b].shape.size() - 2);
      product.shape.insert(product.shape.end(), {rows, result.back()});
    }

    if (!target_.is_gpu() || math_.portable) product.axes = {0};  // never TF32
    if (!target_.is_gpu()) {
      // A CPU multiplies f32 or pairs of bf16, and converts the right operand as it fills a panel.
      int budget = kLargestPrologue;
      const ValueId right = source_[id].operands[1];
      if (!is_strided_input(right) && !(is_conversion(right) && is_cheap(right, budget))) b = as_matrix(b);
      const bool has_pairs = out_[a].dtype == DType::BF16 && !math_.portable;
      a = marked(has_pairs ? a : widened(a), OperandForm::RowMajor);
      b = marked(has_pairs ? b : widened(b), OperandForm::Prologue);
      if (has_pairs && value_of(left.back()) % 2 != 0)
        return views_.reshaped(with_last_term_apart(std::move(product), a, b), result);
    } else if (math_.portable) {
      a = as_matrix(widened(a));
      b = as_matrix(widened(b));
    } else if (graph::allows_tf32(product)) {  // its tensor cores cannot transpose
      a = marked(a, OperandForm::RowMajor);
      b = in_column_major_order(b);
    } else {
      int budget = kLargestPrologue;
      const bool has_prologue = value_of(product.shape.end()[-2]) <= kMostRowsWithPrologue &&
                                out_[b].dtype != DType::F32 && is_conversion(source_[id].operands[1]) &&
                                is_cheap(source_[id].operands[1], budget);
      a = as_matrix(a);
      b = has_prologue ? marked(b, OperandForm::Prologue) : as_matrix(b);
    }
    product.operands = {a, b};
    const std::int64_t segments = count_segments(value_of(left.back()), value_of(result.back()));
    return views_.reshaped(segments == 1 ? out_.add(std::move(product)) : in_segments(product, segments),
                           result);
  }

  /// Of an odd number of terms, the last has no partner, and is added to the product of the pairs.
  ValueId with_last_term_apart(Node product, ValueId a, ValueId b) {
    const Expr last = out_[a].shape.back() - 1;
    product.operands = {once(Op::Slice, a, [&] { return views_.picked(a, 0, 0, last); }),
                        views_.picked(b, 1, 0, last)};
    const Shape shape = product.shape;
    return out_.add(Op::Fma, DType::F32, shape,
                    {views_.widened(views_.picked(a, 0, last)), views_.widened(views_.picked(b, 1, last)),
                     out_.add(std::move(product))});
  }

  ValueId widened(ValueId x) {
    return once(Op::Cast, x, [&] { return views_.widened(x); });
  }

  bool is_strided_input(ValueId value) const {
    const Node& node = source_[value];
    const bool keeps_strides = node.op == Op::Permute || node.op == Op::Expand || node.op == Op::Slice;
    return keeps_strides ? is_strided_input(node.operands[0]) : node.op == Op::Input;
  }

  /// Whether the value is computed, and not only a view.
  bool is_conversion(ValueId value) const {
    while (graph::only_moves(source_[value].op) && source_[value].operands.size() == 1)
      value = source_[value].operands[0];
    return graph::is_elementwise(source_[value].op);
  }

  /// Whether it takes only a few operations on inputs, as dequantizing a weight does.
  bool is_cheap(ValueId value, int& budget) const {
    const Node& node = source_[value];
    if (graph::is_source(node.op)) return true;
    const bool is_plain =
        graph::is_view(node.op) ||
        (graph::is_elementwise(node.op) && node.op != Op::Philox && !graph::is_elementary(node.op));
    return is_plain && --budget >= 0 && !outputs_.contains(value) &&
           std::ranges::all_of(node.operands, [&](ValueId operand) { return is_cheap(operand, budget); });
  }

  /// Marks the tensor under a transposition, or a repeated or gathered batch, which all its products can then
  /// share.
  ValueId as_matrix(ValueId x) {
    const Node node = out_[x];
    const int rank = static_cast<int>(node.shape.size());
    if (node.op == Op::Permute && node.axes[rank - 1] == rank - 2 &&
        std::is_sorted(node.axes.begin(), node.axes.end() - 1) && node.axes[rank - 2] == rank - 1) {
      const ValueId matrix = as_matrix(node.operands[0]);
      return once(Op::Permute, matrix, [&] { return views_.swapped(matrix); });
    }
    if (node.op == Op::Expand) {
      const Shape& repeated = out_[node.operands[0]].shape;
      if (repeated.size() >= 2 && std::equal(repeated.end() - 2, repeated.end(), node.shape.end() - 2))
        return as_matrix(node.operands[0]);
    }
    if (node.op == Op::Gather && takes_whole_matrices(node)) {
      return once(Op::Gather, x, [&] {
        Node gather = node;
        gather.operands[0] = as_matrix(node.operands[0]);
        return out_.add(std::move(gather));
      });
    }
    return marked(x, OperandForm::Matrix);
  }

  ValueId in_column_major_order(ValueId x) {
    Node node = out_[x];
    if (node.op != Op::Gather || !takes_whole_matrices(node))
      return views_.swapped(marked(views_.swapped(x), OperandForm::RowMajor));
    node.operands[0] = in_column_major_order(node.operands[0]);
    return out_.add(std::move(node));
  }

  /// As a mixture of experts picks its weights. Copying them first would cost more than the product.
  bool takes_whole_matrices(const Node& gather) const {
    const Shape& source = out_[gather.operands[0]].shape;
    if (source.size() < 3 || gather.shape.size() < 3) return false;
    for (int back = 1; back <= std::ssize(source); ++back) {
      ValueId index = gather.operands.end()[-back];
      Shape shape = out_[index].shape;
      shape.insert(shape.begin(), 2, 1);
      while (out_[index].op == Op::Reshape) index = out_[index].operands[0];
      const bool fits = back > 2 ? shape.back() == 1 && shape.end()[-2] == 1
                                 : out_[index].op == Op::Iota && shape.end()[-back] == source.end()[-back];
      if (!fits) return false;
    }
    return true;
  }

  ValueId marked(ValueId x, OperandForm form) {
    const auto [entry, is_new] = operands_.try_emplace({x, form});
    if (is_new)
      entry->second = out_.add({Op::Operand, out_[x].dtype, out_[x].shape, {x}, {static_cast<int>(form)}});
    return entry->second;
  }

  /// Fusion tells that products share an operand by its number.
  template <class Make>
  ValueId once(Op op, ValueId x, const Make& make) {
    const auto known = views_made_.find({op, x});
    return known != views_made_.end() ? known->second : views_made_[{op, x}] = make();
  }

  static std::int64_t count_segments(std::int64_t depth, std::int64_t columns) {
    if (depth < kLeastCutDepth) return 1;
    const std::int64_t wanted =
        std::min({depth / kShortestSegment, kResultsToFillGpu / columns / columns, kMostSegments});
    auto segments =
        static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(std::max<std::int64_t>(wanted, 1)));
    while (segments > 1 && depth % (segments * kSegmentMultiple) != 0) segments /= 2;
    return segments;
  }

  /// The segments are one more axis of the batch, and are then added from the first to the last.
  ValueId in_segments(Node product, std::int64_t segments) {
    const auto cut = [&](ValueId x, int after) {
      Shape shape = out_[x].shape;
      const auto depth = shape.insert(shape.end() - after - 1, segments) + 1;
      *depth = graph::floor_div(*depth, segments);
      return views_.reshaped(x, std::move(shape));
    };
    product.operands = {views_.swapped(cut(product.operands[0], 0), 1), cut(product.operands[1], 1)};
    product.shape.insert(product.shape.end() - 2, segments);
    const ValueId parts = out_.add(std::move(product));
    ValueId sum = views_.picked(parts, 2, 0);
    for (std::int64_t segment = 1; segment < segments; ++segment) {
      const ValueId part = views_.picked(parts, 2, segment);
      sum = out_.add(Op::Add, DType::F32, out_[sum].shape, {sum, part});
    }
    return sum;
  }

  const graph::Program& source_;
  std::span<const std::int64_t> symbols_;
  const Target& target_;
  const MathOptions& math_;
  Rewriter out_;
  Views views_{out_};
  std::set<ValueId> outputs_;
  std::map<std::pair<ValueId, OperandForm>, ValueId> operands_;
  std::map<std::pair<Op, ValueId>, ValueId> views_made_;
};

}  // namespace

bool has_tiled_products(DType dtype, const Target& target, const MathOptions& math) {
  const bool is_narrow = dtype == DType::BF16 || dtype == DType::F16;
  if (!target.is_gpu() || math.portable) return (is_narrow || dtype == DType::F32) && math.fma;
  return target.has_mma && (is_narrow || (dtype == DType::F32 && math.fma));
}

Rewritten decompose_products(const Rewritten& source, std::span<const std::int64_t> symbols,
                             const Target& target, const MathOptions& math, bool uses_tiles) {
  return Decomposer(source, symbols, target, math).run(uses_tiles);
}

Rewritten arrange_products(const Rewritten& source, std::span<const std::int64_t> symbols,
                           const Target& target, const MathOptions& math) {
  return Arranger(source, symbols, target, math).run();
}

}  // namespace surefuse::plan
