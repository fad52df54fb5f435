// Tensors that come from no input: constants, ramps and random numbers.
#include <cmath>
#include <numbers>

#include "graph/functions/formulas.h"
#include "graph/functions/promotion.h"
#include "graph/functions/sections.h"
#include "graph/limits.h"
#include "support/error.h"

namespace surefuse::graph {
namespace {

Argument ramp(const Call& call) {
  const DType dtype = call.dtype(1);
  return cast(iota(call.builder(), call.size(0)), dtype);
}

Argument full(const Call& call) {
  const auto* word = call[2].as<Argument::Word>();
  const bool is_natural = call[2].is_none() || (word != nullptr && word->text == "none");
  const Value fill = is_natural ? call.tensor(1) : call.tensor(1, call.dtype(2));
  return expand(fill, call.sizes(0));
}

template <int kFill>
Argument filled(const Call& call) {
  const Shape shape = call.sizes(0);
  return expand(size_value(call.builder(), kFill, call.dtype(1)), shape);
}

Argument from_bits(const Call& call) {
  const DType dtype = call.dtype(1);
  const auto bits = static_cast<std::uint64_t>(call.integer(0));
  const int width = dtype == DType::Bool ? 1 : 8 * size_of(dtype);
  if (width < 64 && bits >> width != 0) fail("{} has only {} bits", name_of(dtype), width);
  return constant(call.builder(), {dtype, bits});
}

/// The random words of a tensor. Element i, in row-major order, owns the `per_element` counters that start at
/// `offset + per_element * i`, so its value depends on nothing else.
class Stream {
 public:
  Stream(const Call& call, int uniforms) : dtype_(call.dtype(3)) {
    if (!is_float(dtype_) || size_of(dtype_) < 2) call.reject(3, "f16, bf16, f32 or f64");
    for (const int i : {1, 2}) {
      if (!is_integer(natural_dtype(call.numeric(i)))) call.reject(i, "an integer");
    }
    const Shape shape = call.sizes(0);
    check_rank(shape.size());
    const int per_element = uniforms * (dtype_ == DType::F64 ? 2 : 1);
    key_ = call.tensor(1, DType::I64);
    first_ = reshape(iota(call.builder(), element_count(shape)), shape);
    if (per_element > 1) first_ = first_ * static_cast<double>(per_element);
    if (call[2].integer() != 0) first_ = first_ + call.tensor(2, DType::I64);
  }

  DType dtype() const { return dtype_; }

  /// The next uniform number in [0, 1), as an f32 with `precision` random bits or an f64 with 53.
  Value uniform(int precision) {
    if (dtype_ != DType::F64) return cast(bits(precision), DType::F32) * std::ldexp(1.0, -precision);
    const Value high = cast(bits(26), DType::F64) * 0x1p-26;
    return high + cast(bits(27), DType::F64) * 0x1p-53;
  }

 private:
  /// The low bits of the next word.
  Value bits(int count) {
    const Value counter = used_ == 0 ? first_ : first_ + static_cast<double>(used_);
    ++used_;
    return binary(Op::And, binary(Op::Philox, key_, counter), std::ldexp(1.0, count) - 1);
  }

  DType dtype_;
  Value key_;
  Value first_;
  int used_ = 0;
};

Argument random_uniform(const Call& call) {
  Stream stream(call, 1);
  // No more bits than the dtype holds, or rounding could give 1.
  const DType dtype = stream.dtype();
  return cast(stream.uniform(dtype == DType::BF16 ? 8 : dtype == DType::F16 ? 11 : 24), dtype);
}

/// The Box-Muller transform.
Argument random_normal(const Call& call) {
  Stream stream(call, 2);
  const Value radius = unary(Op::Sqrt, unary(Op::Log, 1.0 - stream.uniform(24)) * -2.0);
  return cast(radius * unary(Op::Cos, stream.uniform(24) * (2 * std::numbers::pi)), stream.dtype());
}

}  // namespace

std::vector<Function> creation_functions() {
  return {
      {"iota", "extent dtype:i64", ramp},
      {"full", "shape value dtype:none", full},
      {"zeros", "shape dtype:f32", filled<0>},
      {"ones", "shape dtype:f32", filled<1>},
      {"from_bits", "bits dtype:", from_bits},
      {"rand", "shape seed offset=0 dtype:f32", random_uniform},
      {"randn", "shape seed offset=0 dtype:f32", random_normal},
  };
}

}  // namespace surefuse::graph
