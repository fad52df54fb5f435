#include "graph/functions/promotion.h"

#include <algorithm>
#include <array>

#include "support/error.h"

namespace surefuse::graph {
namespace {

int kind_of(DType dtype) { return is_float(dtype) ? 2 : is_integer(dtype) ? 1 : 0; }

DType promote(DType a, DType b) {
  if (a == b) return a;
  const auto [low, high] = std::minmax(a, b);
  if (high >= DType::F8E4M3) fail("{} does not mix with {}: cast it first", name_of(high), name_of(low));
  if (low == DType::U8 && high == DType::I8) return DType::I16;
  if (low == DType::F16 && high == DType::BF16) return DType::F32;
  return high;
}

/// How much say an operand has in the result's dtype, from most to least.
enum Standing : std::uint8_t { kWithAxes, kZeroD, kWeak, kLiteral, kStandings };

Standing standing_of(const Argument& argument) {
  if (const auto* tensor = argument.as<Argument::Tensor>()) {
    return tensor->weak ? kWeak : tensor->value.rank() == 0 ? kZeroD : kWithAxes;
  }
  return argument.as<Expr>() != nullptr && !argument.integer() ? kWeak : kLiteral;
}

std::vector<Argument> leading_arguments(const Call& call, int count) {
  std::vector<Argument> operands;
  operands.reserve(count);
  for (int i = 0; i < count; ++i) operands.push_back(call.numeric(i));
  return operands;
}

}  // namespace

bool is_weak(const Argument& argument) { return standing_of(argument) >= kWeak; }

DType natural_dtype(const Argument& argument) {
  if (const auto* tensor = argument.as<Argument::Tensor>()) return tensor->value.dtype();
  if (argument.as<bool>() != nullptr) return DType::Bool;
  return argument.as<Expr>() != nullptr ? DType::I64 : DType::F32;
}

Value convert(Builder& builder, const Argument& argument, DType dtype) {
  if (const auto* tensor = argument.as<Argument::Tensor>()) return cast(tensor->value, dtype);
  if (const auto* real = argument.as<double>()) return constant(builder, Literal::of_real(dtype, *real));
  if (const auto* flag = argument.as<bool>()) return constant(builder, Literal::of_integer(dtype, *flag));
  return size_value(builder, *argument.as<Expr>(), dtype);
}

DType result_dtype(std::span<const Argument> operands) {
  std::array<std::optional<DType>, kStandings> joined;
  for (const Argument& operand : operands) {
    std::optional<DType>& dtype = joined[standing_of(operand)];
    dtype = dtype ? promote(*dtype, natural_dtype(operand)) : natural_dtype(operand);
  }
  std::optional<DType> result;
  for (int standing = 0; standing < kStandings; ++standing) {
    const std::optional<DType> dtype = joined[standing];
    if (!dtype || (result && kind_of(*dtype) <= kind_of(*result))) continue;
    const bool takes_default = result && standing >= kWeak;
    result = !takes_default ? *dtype : is_float(*dtype) ? DType::F32 : DType::I64;
  }
  return *result;
}

Promoted::Promoted(Builder& builder, std::span<const Argument> operands, Domain domain)
    : dtype_(result_dtype(operands)), weak_(std::all_of(operands.begin(), operands.end(), is_weak)) {
  if (domain == Domain::Numbers && dtype_ == DType::Bool) fail("it is not defined for bool");
  if (domain == Domain::Floats && !is_float(dtype_)) dtype_ = DType::F32;
  // With no float to go by, `1 / N` is computed as Python would: it may yet meet an f64 tensor.
  const auto is_float_tensor = [](const Argument& operand) {
    return operand.as<Argument::Tensor>() != nullptr && is_float(natural_dtype(operand));
  };
  if (weak_ && is_float(dtype_) && std::none_of(operands.begin(), operands.end(), is_float_tensor)) {
    dtype_ = DType::F64;
  }
  const DType compute = compute_dtype(dtype_);
  for (const Argument& operand : operands) {
    values_.push_back(cast(convert(builder, operand, is_weak(operand) ? compute : dtype_), compute));
  }
}

Promoted::Promoted(const Call& call, int count, Domain domain)
    : Promoted(call.builder(), leading_arguments(call, count), domain) {}

}  // namespace surefuse::graph
