// Reductions, and what is composed of them: statistics, softmax, the norms and the matrix product.
#include <limits>

#include "graph/functions/formulas.h"
#include "graph/functions/promotion.h"
#include "graph/functions/sections.h"
#include "graph/limits.h"
#include "support/error.h"

namespace surefuse::graph {
namespace {

/// The first two arguments of a reduction: its operand, in the dtype that it computes in, and its axes.
struct Reduction {
  Reduction(const Call& call, Domain domain, int axes_argument = 1)
      : in(call.builder(), std::vector<Argument>{call.tensor(0)}, domain),
        x(in[0]),
        axes(call.axis_set(axes_argument, x.rank())) {}

  Expr count() const {
    Shape extents;
    for (const int axis : axes) extents.push_back(x.shape()[axis]);
    return element_count(extents);
  }

  void require_elements() const {
    for (const int axis : axes) {
      if (x.shape()[axis] == 0) fail("axis {} is empty", axis);
      x.builder->require(1, Requirement::Relation::AtMost, x.shape()[axis],
                         "a maximum or minimum needs at least one element");
    }
  }

  Value mean(Value terms, bool keep_axes) const {
    const Value total = reduce(Op::Sum, terms, axes, keep_axes);
    return total / size_value(*x.builder, count(), x.dtype());
  }

  Promoted in;
  Value x;
  std::vector<int> axes;
};

/// Integers are summed and multiplied as i64.
Value widen(Value x) { return is_float(x.dtype()) ? x : cast(x, DType::I64); }

Argument accumulate(const Call& call) {
  const Reduction r(call, Domain::Any);
  const Value result = reduce(call.op(), widen(r.x), r.axes, call.flag(2));
  return is_float(result.dtype()) ? r.in.round(result) : result;
}

Argument cumulate(const Call& call) {
  const Reduction r(call, call.op() == Op::Logcumsumexp ? Domain::Floats : Domain::Any);
  const int axis = call.axis(1, r.x.rank());
  const bool picks = call.op() == Op::Cummax || call.op() == Op::Cummin;
  const Value x = picks && size_of(r.x.dtype()) >= size_of(DType::I32) ? r.x : widen(r.x);
  const Value result = x.rank() == 0 ? x : scan(call.op(), x, axis);
  return picks || is_float(result.dtype()) ? r.in.round(result) : result;
}

Argument mean(const Call& call) {
  const Reduction r(call, Domain::Floats);
  return r.in.round(r.mean(r.x, call.flag(2)));
}

Argument extremum(const Call& call) {
  if (call[0].as<Argument::Tensor>() == nullptr || call[1].as<Argument::Tensor>() != nullptr) {
    fail("it reduces one tensor; {}imum(a, b) compares two", call.name());
  }
  const Reduction r(call, Domain::Any);
  if (!call.flag(3)) r.require_elements();
  const Op op = r.x.dtype() != DType::Bool ? call.op() : call.op() == Op::Max ? Op::Any : Op::All;
  return r.in.round(reduce(op, r.x, r.axes, call.flag(2)));
}

Argument quantify(const Call& call) {
  const Value x = call.tensor(0, DType::Bool);
  return reduce(call.op(), x, call.axis_set(1, x.rank()), call.flag(2));
}

std::vector<Value> locate_extremum(const Call& call, const Reduction& r) {
  r.require_elements();
  const Value x = r.x.dtype() == DType::Bool ? cast(r.x, DType::U8) : r.x;
  return reduce_to_several(call.op(), x, r.axes, call.flag(2));
}

Argument extremum_index(const Call& call) { return locate_extremum(call, Reduction(call, Domain::Any))[1]; }

Argument extremum_with_index(const Call& call) {
  const Reduction r(call, Domain::Any);
  const std::vector<Value> results = locate_extremum(call, r);
  return Argument::list({r.in.round(results[0]), results[1]});
}

/// For a variance. In f32, large integers would lose the differences between them.
Reduction of_exact_floats(const Call& call, int axes_argument = 1) {
  Reduction r(call, Domain::Floats, axes_argument);
  const Value given = call.tensor(0);
  if (given.dtype() == DType::I32 || given.dtype() == DType::I64) r.x = cast(given, DType::F64);
  return r;
}

Argument welford(const Call& call) {
  const Reduction r = of_exact_floats(call);
  const std::vector<Value> results = reduce_to_several(Op::Welford, r.x, r.axes, call.flag(2));
  return Argument::list({r.in.round(results[0]), r.in.round(results[1]), results[2]});
}

struct Moments {
  Value mean;
  Value variance;
};

Moments moments(const Reduction& r, bool keep_axes, const Argument& correction) {
  Builder& builder = *r.x.builder;
  const DType dtype = r.x.dtype();
  const std::vector<Value> results = reduce_to_several(Op::Welford, r.x, r.axes, keep_axes);
  if (const Expr* whole = correction.as<Expr>()) {
    return {results[0], results[1] / size_value(builder, maximum(r.count() - *whole, 0), dtype)};
  }
  const Value count = size_value(builder, r.count(), dtype);
  return {results[0], results[1] / binary(Op::Maximum, count - convert(builder, correction, dtype), 0.0)};
}

/// `var`, `std`, `var_mean` and `std_mean`.
template <bool kRoot, bool kWithMean>
Argument spread(const Call& call) {
  const Reduction r = of_exact_floats(call);
  const Moments found = moments(r, call.flag(2), call.numeric(3));
  Argument result = r.in.round(kRoot ? unary(Op::Sqrt, found.variance) : found.variance);
  if (kWithMean) return Argument::list({result, r.in.round(found.mean)});
  return result;
}

/// The parts of a softmax, in the very form in which a user would spell one out.
struct Exponentials {
  explicit Exponentials(const Reduction& r)
      : peak(reduce(Op::Max, r.x, r.axes, true)),
        shifted(r.x - peak),
        terms(unary(Op::Exp, shifted)),
        total(reduce(Op::Sum, terms, r.axes, true)) {}

  Value peak;
  Value shifted;
  Value terms;
  Value total;
};

Argument softmax(const Call& call) {
  const Reduction r(call, Domain::Floats);
  const Exponentials e(r);
  return r.in.round(e.terms * (1.0 / e.total));  // the total is at least 1, so its reciprocal is safe
}

Argument log_softmax(const Call& call) {
  const Reduction r(call, Domain::Floats);
  const Exponentials e(r);
  return r.in.round(e.shifted - unary(Op::Log, e.total));
}

Argument logsumexp(const Call& call) {
  const Reduction r(call, Domain::Floats);
  const Exponentials e(r);
  const Value finite = unary(Op::Log, e.total) + e.peak;
  // An infinite peak makes the total NaN, and is itself the answer.
  const Value infinite = binary(Op::Equal, unary(Op::Abs, e.peak), std::numeric_limits<double>::infinity());
  Shape shape = finite.shape();
  if (!call.flag(2)) {
    for (auto axis = r.axes.rbegin(); axis != r.axes.rend(); ++axis) shape.erase(shape.begin() + *axis);
  }
  return r.in.round(reshape(where(infinite, e.peak, finite), shape));
}

Value inverse_root(const Call& call, Value variance, int eps) {
  return unary(Op::Rsqrt, variance + call.tensor(eps, variance.dtype()));
}

/// Applies a norm's weight or bias, if it was given.
Value affine(const Call& call, Op op, Value x, int argument) {
  return call[argument].is_none() ? x : binary(op, x, call.tensor(argument, x.dtype()));
}

Argument layer_norm(const Call& call) {
  const Reduction r = of_exact_floats(call, 3);
  const Moments found = moments(r, true, Expr(0));
  const Value centered = r.x - found.mean;
  const Value normed = centered * inverse_root(call, found.variance, 4);
  return r.in.round(affine(call, Op::Add, affine(call, Op::Mul, normed, 1), 2));
}

Argument rms_norm(const Call& call) {
  const Reduction r(call, Domain::Floats, 2);
  return r.in.round(affine(call, Op::Mul, r.x * inverse_root(call, r.mean(r.x * r.x, true), 3), 1));
}

Argument multiply_matrices(const Call& call) {
  Value a = call.tensor(0);
  Value b = call.tensor(1);
  if (a.rank() == 0 || b.rank() == 0) fail("both need at least one axis");
  const DType dtype = result_dtype(std::vector{call[0], call[1]});
  if (dtype == DType::Bool) fail("it is not defined for bool");
  const auto* word = call[2].as<Argument::Word>();
  const DType wanted = word != nullptr && word->text == "auto" ? dtype : call.dtype(2);
  const int from_end = b.rank() == 1 ? 1 : 2;  // of the contracted axis, in `b` and in the products
  const Expr left = a.shape().back();
  const Expr right = b.shape()[b.rank() - from_end];
  try {
    unify_extents(call.builder(), left, right, a.rank() - 1);
  } catch (const Error&) {
    fail("the left has {} columns and the right has {} rows", call.builder().spell(left),
         call.builder().spell(right));
  }
  a = cast(a, dtype);
  b = cast(b, dtype);
  if (b.rank() > 1 && (dtype == DType::F32 || dtype == DType::BF16 || dtype == DType::F16))
    return Argument::Tensor{cast(matmul(a, b, call.flag(3)), wanted)};

  // A product with a vector is a reduction of rows, and no tensor core takes the other dtypes.
  a = cast(a, compute_dtype(dtype));
  b = cast(b, compute_dtype(dtype));
  if (a.rank() > 1 && b.rank() > 2) b = unsqueeze(b, b.rank() - 2);
  if (b.rank() > 1) a = unsqueeze(a, a.rank());
  const Value products = widen(a * b);
  return Argument::Tensor{cast(reduce(Op::Sum, products, {products.rank() - from_end}, false), wanted)};
}

}  // namespace

std::vector<Function> reduction_functions() {
  constexpr std::string_view kPlain = "x axes=None keepdims=false";
  constexpr std::string_view kExtremum = "x axes=None keepdims=false allow_empty=false";
  constexpr std::string_view kSpread = "x axes=None keepdims=false correction=1";
  return {
      {"sum", kPlain, accumulate, Op::Sum},
      {"prod", kPlain, accumulate, Op::Prod},
      {"mean", kPlain, mean},
      {"max", kExtremum, extremum, Op::Max},
      {"min", kExtremum, extremum, Op::Min},
      {"any", kPlain, quantify, Op::Any},
      {"all", kPlain, quantify, Op::All},
      {"argmax", kPlain, extremum_index, Op::ArgMax},
      {"argmin", kPlain, extremum_index, Op::ArgMin},
      {"max_with_index", kPlain, extremum_with_index, Op::ArgMax},
      {"min_with_index", kPlain, extremum_with_index, Op::ArgMin},
      {"welford", kPlain, welford},
      {"var", kSpread, spread<false, false>},
      {"std", kSpread, spread<true, false>},
      {"var_mean", kSpread, spread<false, true>},
      {"std_mean", kSpread, spread<true, true>},
      {"logsumexp", kPlain, logsumexp},
      {"cumsum", "x axis", cumulate, Op::Cumsum},
      {"cumprod", "x axis", cumulate, Op::Cumprod},
      {"cummax", "x axis", cumulate, Op::Cummax},
      {"cummin", "x axis", cumulate, Op::Cummin},
      {"logcumsumexp", "x axis", cumulate, Op::Logcumsumexp},
      {"softmax", "x axes=-1", softmax},
      {"log_softmax", "x axes=-1", log_softmax},
      {"layer_norm", "x weight=None bias=None axes=-1 eps=1e-5", layer_norm},
      {"rms_norm", "x weight=None axes=-1 eps=1e-6", rms_norm},
      {"matmul", "a b dtype:auto tf32=false", multiply_matrices},
  };
}

}  // namespace surefuse::graph
