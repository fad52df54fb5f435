#include "reference/contraction.h"

#include <algorithm>

#include "graph/binding.h"
#include "reference/parallel.h"
#include "reference/product.h"
#include "reference/rounded_reductions.h"
#include "reference/rule.h"

namespace surefuse::reference {
namespace {

using graph::Op;
using graph::ValueId;

/// An operand with the summed axes last, so that the factors of each sum lie side by side.
struct Factors {
  Cells cells;
  Extents strides;  // from one sum's to the next, along each axis of the result
};

class Layout {
 public:
  Layout(const Extents& products, const std::vector<int>& summed) : products_(products) {
    for (std::size_t axis = 0; axis < products.size(); ++axis) {
      const bool is_summed = std::find(summed.begin(), summed.end(), axis) != summed.end();
      (is_summed ? summed_ : kept_).push_back(axis);
      (is_summed ? row_shape_ : kept_shape_).push_back(products[axis]);
    }
  }

  const Extents& kept_shape() const { return kept_shape_; }
  std::int64_t depth() const { return element_count(row_shape_); }

  Factors arrange(const Cells& operand) const {
    const Extents strides = broadcast_strides(operand.shape(), products_.size());
    Extents shape;
    Extents from;
    for (const std::size_t axis : kept_) {
      shape.push_back(strides[axis] == 0 ? 1 : products_[axis]);
      from.push_back(strides[axis]);
    }
    shape.insert(shape.end(), row_shape_.begin(), row_shape_.end());
    for (const std::size_t axis : summed_) from.push_back(strides[axis]);
    Factors factors{Cells(operand.coding().dtype(), shape), broadcast_strides(shape, shape.size())};
    factors.strides.resize(kept_.size());
    if (factors.cells.size() == 0) return factors;
    Walk walk(shape, from, 0);
    for (std::int64_t i = 0; i < factors.cells.size(); ++i) factors.cells.set(i, operand.at(walk.next()));
    return factors;
  }

 private:
  const Extents& products_;
  std::vector<std::size_t> kept_;
  std::vector<std::size_t> summed_;
  Extents kept_shape_;
  Extents row_shape_;
};

class Evaluation {
 public:
  Evaluation(const Step& product, std::span<const Step> casts, const Step& sum)
      : sum_(sum),
        layout_(product.shape, sum.node.axes),
        depth_(layout_.depth()),
        a_(layout_.arrange(product.operands[0])),
        b_(layout_.arrange(product.operands[1])),
        is_unrounded_(casts.empty() && product.latitude.rounding == Rounding::Optional) {
    DType dtype = product.node.dtype;
    multiply_ = make_rule(Op::Mul, 2, dtype, dtype, product.latitude.rounding);
    for (const Step& cast : casts)
      casts_.push_back(make_rule(Op::Cast, 1, std::exchange(dtype, cast.node.dtype), cast.node.dtype,
                                 cast.latitude.rounding));
  }

  template <class Real>
  Cells of_floats(Wanted wanted) const {
    if (wanted == Wanted::Ideal && casts_.empty()) return ideal<Real>();
    return for_each_sum([&](std::int64_t left, std::int64_t right, std::vector<Cell>& terms) {
      terms.resize(depth_);
      for (std::int64_t k = 0; k < depth_; ++k) {
        const Cell a = a_.cells.at(left + k);
        const Cell b = b_.cells.at(right + k);
        const bool is_plain = is_unrounded_ && a.is_certain() && b.is_certain();
        terms[k] = is_plain ? unrounded_product<Real>(a.ideal, b.ideal) : term(a, b);
      }
      return RoundedReductions<Real>::sum(terms, sum_.latitude);
    });
  }

  Cells of_integers() const {
    const DType dtype = sum_.node.dtype;
    const auto add = make_rule(Op::Add, 2, dtype, dtype, Rounding::Correct);
    return for_each_sum([&](std::int64_t left, std::int64_t right, std::vector<Cell>& /*terms*/) {
      Cell total{0, 0, 0};
      for (std::int64_t k = 0; k < depth_; ++k)
        total = add->apply({total, term(a_.cells.at(left + k), b_.cells.at(right + k))});
      return total;
    });
  }

 private:
  Cell term(const Cell& a, const Cell& b) const {
    Cell cell = multiply_->apply({a, b});
    for (const auto& cast : casts_) cell = cast->apply({cell});
    return cell;
  }

  /// `compute` takes where the factors start in each operand, and its thread's room for the terms.
  template <class Compute>
  Cells for_each_sum(const Compute& compute) const {
    Cells result(sum_.node.dtype, sum_.shape);
    if (result.size() == 0) return result;
    in_parallel(result.size(), depth_ + 1, [&](std::int64_t begin, std::int64_t end) {
      Walk left(layout_.kept_shape(), a_.strides, begin);
      Walk right(layout_.kept_shape(), b_.strides, begin);
      std::vector<Cell> terms;
      for (std::int64_t i = begin; i < end; ++i) result.set(i, compute(left.next(), right.next(), terms));
    });
    return result;
  }

  template <class Real>
  Cells ideal() const {
    const auto values_of = [](const Cells& cells) {
      std::vector<Real> values(cells.size());
      for (std::int64_t i = 0; i < cells.size(); ++i) values[i] = real_of<Real>(cells.at(i).ideal);
      return values;
    };
    const std::vector<Real> a = values_of(a_.cells);
    const std::vector<Real> b = values_of(b_.cells);
    return for_each_sum([&](std::int64_t left, std::int64_t right, std::vector<Cell>& /*terms*/) {
      return exactly(RoundedReductions<Real>::ideal_dot(std::span(a).subspan(left, depth_),
                                                        std::span(b).subspan(right, depth_)));
    });
  }

  const Step& sum_;
  Layout layout_;
  std::int64_t depth_;
  Factors a_;
  Factors b_;
  bool is_unrounded_;
  std::unique_ptr<Rule> multiply_;
  std::vector<std::unique_ptr<Rule>> casts_;
};

/// Also allows each number's neighbours in TF32.
Cells as_tf32(const Cells& cells) {
  constexpr Key kDroppedBits = (1 << 13) - 1;
  const Key infinity = key_of(std::numeric_limits<float>::infinity());
  Cells result(DType::F32, cells.shape());
  for (std::int64_t i = 0; i < cells.size(); ++i) {
    Cell cell = cells.at(i);
    // `~` negates a float's key, so the negative numbers of TF32 have all of those bits set.
    const auto down = [&](Key key) {
      return key >= 0 ? key & ~kDroppedBits : ~((~key + kDroppedBits) & ~kDroppedBits);
    };
    if (cell.has_number())
      cell.span({0, std::max(down(cell.low), ~infinity), std::min(~down(~cell.high), infinity)});
    result.set(i, cell);
  }
  return result;
}

/// Also allows the error of rounding each number to `dtype` after any scaling by at least one, as the weights
/// of attention are rounded while their row's maximum still grows.
Cells as_rounded(const Cells& cells, DType dtype) {
  const double relative = dtype == DType::BF16 ? 0x1p-8 : 0x1p-11;
  const double absolute = dtype == DType::BF16 ? 0x1p-126 : 0x1p-25;
  Cells result(DType::F32, cells.shape());
  for (std::int64_t i = 0; i < cells.size(); ++i) {
    Cell cell = cells.at(i);
    const auto moved = [&](Key key, double direction) {
      const double value = real_of<float>(key);
      if (value == 0 || std::isinf(value)) return key;
      return key_of(static_cast<float>(value + direction * (std::abs(value) * relative + absolute)));
    };
    if (cell.has_number()) cell.span({0, moved(cell.low, -1), moved(cell.high, 1)});
    result.set(i, cell);
  }
  return result;
}

/// In f32, with a new axis of extent 1 that has `after` axes after it, unless that is -1.
Cells as_factor(const Step& product, int side, int after) {
  Cells cells = product.operands[side];
  if (cells.coding().dtype() != DType::F32)
    cells = evaluate_elementwise({{Op::Cast, DType::F32}, cells.shape(), {}, {cells}});
  if (graph::allows_tf32(product.node) && product.latitude.truncates) cells = as_tf32(cells);
  if (side == 0 && product.latitude.left_dtype) cells = as_rounded(cells, *product.latitude.left_dtype);
  Extents shape = cells.shape();
  if (after >= 0) shape.insert(shape.end() - after, 1);
  return cells.reshaped(std::move(shape));
}

}  // namespace

Cells evaluate_matmul(const Step& step, Wanted wanted) {
  const Extents& left = step.operands[0].shape();
  Extents terms = step.shape;
  terms.insert(terms.end() - 1, left.back());
  const graph::Node multiply{Op::Mul, DType::F32};
  const graph::Node add{.op = Op::Sum, .axes = {static_cast<int>(terms.size()) - 2}};
  const Step product{multiply,
                     terms,
                     {},
                     {as_factor(step, 0, 0), as_factor(step, 1, left.size() > 1 ? 2 : -1)},
                     step.latitude};
  return evaluate_contraction(product, {}, {add, step.shape, {}, {}, step.latitude}, wanted);
}

std::vector<std::optional<Contraction>> find_contractions(const graph::Program& program,
                                                          std::span<const std::int64_t> symbols,
                                                          const std::vector<bool>& live) {
  std::vector<int> uses(program.nodes.size());
  for (const graph::NamedValue& output : program.outputs) ++uses[output.value];
  for (std::size_t id = 0; id < uses.size(); ++id) {
    for (const ValueId operand : program.nodes[id].operands) uses[operand] += live[id];
  }
  const auto size_of = [&](ValueId value) {
    return element_count(graph::concrete_shape(program[value].shape, symbols));
  };

  std::vector<std::optional<Contraction>> contractions(program.nodes.size());
  for (std::size_t id = 0; id < uses.size(); ++id) {
    if (!live[id] || program.nodes[id].op != Op::Sum) continue;
    Contraction found{program.nodes[id].operands[0]};
    while (program[found.product].op == Op::Cast && uses[found.product] == 1) {
      found.casts.insert(found.casts.begin(), found.product);
      found.product = program[found.product].operands[0];
    }
    const graph::Node& product = program[found.product];
    if (product.op != Op::Mul || uses[found.product] != 1) continue;
    if (size_of(found.product) > std::max(size_of(product.operands[0]), size_of(product.operands[1])))
      contractions[id] = std::move(found);
  }
  return contractions;
}

Cells evaluate_contraction(const Step& product, std::span<const Step> casts, const Step& sum, Wanted wanted) {
  const Evaluation evaluation(product, casts, sum);
  if (sum.node.dtype == DType::F32) return evaluation.of_floats<float>(wanted);
  return sum.node.dtype == DType::F64 ? evaluation.of_floats<double>(wanted) : evaluation.of_integers();
}

}  // namespace surefuse::reference
