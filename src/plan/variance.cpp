#include "plan/variance.h"

#include <limits>
#include <optional>

namespace surefuse::plan {
namespace {

using graph::Node;
using graph::Op;
using graph::ValueId;

int significant_bits(DType dtype) {
  switch (dtype) {
    case DType::F64: return 53;
    case DType::F32: return 24;
    case DType::F16: return 11;
    default: return 8;
  }
}

class TwoPasses {
 public:
  TwoPasses(Rewriter& out, const Node& welford, ValueId count)
      : out_(out), node_(welford), x_(welford.operands[0]), shape_(out[x_].shape), count_(count) {}

  Moments run(std::int64_t length) {
    const DType elements = stored_dtype();
    const DType accumulator = elements == DType::F32 ? DType::F64 : node_.dtype;
    // Elements that are nearly equal lie within a factor of two, which takes one more bit.
    const int spare_bits = significant_bits(accumulator) - significant_bits(elements) - 1;
    const bool adds_exactly = spare_bits > 0 && length <= std::int64_t{1} << spare_bits;
    return adds_exactly ? from_exact_sum(accumulator) : from_rounded_sum();
  }

  Moments merge(const Moments& parts, ValueId part_count) {
    const Moments of_means = from_rounded_sum(parts.mean.low);
    const ValueId between = apply(Op::Mul, of_means.m2, cast(part_count, node_.dtype));
    return {of_means.mean, apply(Op::Add, sum(parts.m2), between)};
  }

 private:
  /// The dtype that the elements were widened from, or else their own.
  DType stored_dtype() const {
    ValueId value = x_;
    while (only_moves(out_[value].op) && out_[value].operands.size() == 1) value = out_[value].operands[0];
    const DType from = out_[value].op == Op::Cast ? out_[out_[value].operands[0]].dtype : node_.dtype;
    return graph::is_narrow_float(from) ? from : node_.dtype;
  }

  /// The result has the dtype and shape of `a`.
  ValueId apply(Op op, ValueId a, ValueId b) { return out_.add(op, out_[a].dtype, out_[a].shape, {a, b}); }
  ValueId cast(ValueId a, DType dtype) {
    return out_[a].dtype == dtype ? a : out_.add(Op::Cast, dtype, out_[a].shape, {a});
  }
  ValueId number(double value) { return out_.constant(graph::Literal::of_real(node_.dtype, value)); }
  ValueId sum(ValueId terms) { return out_.add({Op::Sum, node_.dtype, node_.shape, {terms}, node_.axes}); }
  ValueId per_element(ValueId total) { return apply(Op::Div, total, cast(count_, out_[total].dtype)); }
  /// For a mere correction, which is not worth a row's waiting for a division.
  ValueId share_of_element() { return apply(Op::Div, number(1), cast(count_, node_.dtype)); }

  /// A result with its reduced axes back in place.
  ValueId beside_elements(ValueId result) {
    graph::Shape kept = shape_;
    for (const int axis : node_.axes) kept[axis] = 1;
    return node_.shape == kept ? result : out_.add(Op::Reshape, node_.dtype, kept, {result});
  }

  /// Where the mean dwarfs the spread the sum has no error, so the division's remainder is the mean's.
  Moments from_exact_sum(DType accumulator) {
    const ValueId total = out_.add({Op::Sum, accumulator, node_.shape, {x_}, node_.axes});
    const ValueId high = cast(per_element(total), node_.dtype);
    const ValueId minus_count = out_.add(Op::Neg, accumulator, {}, {cast(count_, accumulator)});
    const ValueId remainder =
        out_.add(Op::Fma, accumulator, node_.shape, {cast(high, accumulator), minus_count, total});
    const ValueId low =
        unless_overflowed(apply(Op::Mul, cast(remainder, node_.dtype), share_of_element()), high);
    const ValueId centered = deviation(out_, x_, {beside_elements(high), beside_elements(low)}, shape_);
    return {{high, low}, sum(apply(Op::Mul, centered, centered))};
  }

  /// The corrected two-pass algorithm: the deviations from a rounded mean add up to its error.
  Moments from_rounded_sum(std::optional<ValueId> low_parts = {}) {
    const ValueId rough = per_element(sum(x_));
    ValueId centered = apply(Op::Sub, x_, beside_elements(rough));
    if (low_parts) centered = apply(Op::Add, centered, *low_parts);
    const ValueId squares = sum(apply(Op::Mul, centered, centered));
    const ValueId excess = unless_overflowed(sum(centered), squares);
    const ValueId error = per_element(excess);
    const ValueId high = apply(Op::Add, rough, error);
    const ValueId low = apply(Op::Add, apply(Op::Sub, rough, high), error);
    const ValueId m2 = apply(Op::Sub, squares, apply(Op::Mul, error, excess));
    return {{high, unless_overflowed(low, squares)}, apply(Op::Maximum, m2, number(0))};
  }

  /// 0 where `witness` is not finite. A correction would turn an infinity into a NaN.
  ValueId unless_overflowed(ValueId correction, ValueId witness) {
    const ValueId magnitude = out_.add(Op::Abs, node_.dtype, node_.shape, {witness});
    const ValueId is_finite = out_.add(Op::Less, DType::Bool, node_.shape,
                                       {magnitude, number(std::numeric_limits<double>::infinity())});
    return out_.add(Op::Where, node_.dtype, node_.shape, {is_finite, correction, number(0)});
  }

  Rewriter& out_;
  const Node& node_;
  ValueId x_;
  graph::Shape shape_;
  ValueId count_;
};

}  // namespace

Moments moments_in_two_passes(Rewriter& out, const Node& welford, std::int64_t length, ValueId count) {
  return TwoPasses(out, welford, count).run(length);
}

Moments merge_moments(Rewriter& out, const Node& welford, const Moments& parts, ValueId part_count,
                      ValueId count) {
  return TwoPasses(out, welford, count).merge(parts, part_count);
}

ValueId deviation(Rewriter& out, ValueId x, const Mean& mean, const graph::Shape& shape) {
  const DType dtype = out[x].dtype;
  return out.add(Op::Sub, dtype, shape, {out.add(Op::Sub, dtype, shape, {x, mean.high}), mean.low});
}

}  // namespace surefuse::plan
