#include "sim/tensor_core.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "sim/instructions/floats.h"

namespace surefuse::sim {
namespace {

constexpr double kScaleOfZero = 0x1p-500;
constexpr double kScaleOfNonFinite = 0x1p1000;
/// Between the scales of finite products and those of all others.
constexpr double kBeyondFinite = 0x1p400;

enum class Fp8 : uint8_t {
  Narrow,   ///< Keeps `kNarrowBits`, in the terms and in the result.
  Widened,  ///< Converted to f16.
  Full,
};

constexpr int kNarrowBits = 13;

struct Generation {
  int since;       ///< A compute capability.
  int step_bytes;  ///< Of one operand, along K.
  int fraction_bits;
  int least_exponent;
  Fp8 fp8;  ///< In `mma`. In `wgmma` it is narrow.
};

// Hopper's row is compared with a GPU. The others are from MMA-Sim, and from what the assembler emits.
constexpr Generation kGenerations[] = {
    {120, 32, 25, -133, Fp8::Full},
    {90, 32, 25, -133, Fp8::Widened},
    {0, 16, 24, -132, Fp8::Narrow},
};

Term float_term(FloatFormat format, double value) {
  if (!std::isfinite(value)) return {value, kScaleOfNonFinite};
  if (value == 0) return {value, kScaleOfZero};
  const auto least = static_cast<uint64_t>(kF64.bias() + 1 - format.bias());
  const uint64_t field = (to_bits(value) & kF64.nan()) >> kF64.fraction_bits;
  return {value, from_bits<double>(std::max(field, least) << kF64.fraction_bits)};
}

}  // namespace

Term unpack_term(Type type, uint64_t bits) {
  switch (type) {
    case Type::F32: return float_term(kF32, from_bits<float>(bits));
    case Type::TF32:
      return float_term(kF32, from_bits<float>(bits & ~low_bits(kF32.fraction_bits - kTF32.fraction_bits)));
    case Type::BF16: return float_term(kF32, from_bits<float>(bits << 16));
    case Type::F64: return {from_bits<double>(bits), 0};
    case Type::S8: return {static_cast<double>(from_bits<int8_t>(bits)), 0};
    case Type::U8:
    case Type::B1: return {static_cast<double>(from_bits<uint8_t>(bits)), 0};
    default: return float_term(format_of(type), decode_float(format_of(type), bits));
  }
}

TensorCore::TensorCore(int capability, MatrixInstruction instruction, Type operand, Type sum, bool saturates)
    : operand_(operand), sum_(sum), saturates_(saturates) {
  const Generation* generation = kGenerations;
  while (capability < generation->since) ++generation;
  step_ = generation->step_bytes / bytes_of(operand);
  // The assembler makes `wmma` of instructions that are four deep.
  if (instruction == MatrixInstruction::Wmma && operand == Type::TF32) step_ = 4;
  int fraction_bits = generation->fraction_bits;
  if (operand == Type::E4M3 || operand == Type::E5M2) {
    const Fp8 fp8 = instruction == MatrixInstruction::Wgmma ? Fp8::Narrow : generation->fp8;
    widens_ = fp8 == Fp8::Widened;
    if (fp8 == Fp8::Narrow) {
      fraction_bits = kNarrowBits;
      result_mask_ <<= kF32.fraction_bits - kNarrowBits;
    }
  }
  precision_ = std::ldexp(1.0, fraction_bits);
  least_scale_ = std::ldexp(1.0, generation->least_exponent);
}

uint64_t TensorCore::multiply_add(std::span<const Term> a, std::span<const Term> b, uint64_t c) const {
  if (sum_ == Type::S32) return integer_sum(a, b, c);
  if (sum_ == Type::F64) {
    auto sum = from_bits<double>(c);
    for (size_t k = 0; k < a.size(); ++k)
      sum = first_nan_or(std::fma(a[k].value, b[k].value, sum), b[k].value, sum, a[k].value);
    return to_bits(sum);
  }
  if (widens_) return through_f16(a, b, c);
  for (size_t k = 0; k < a.size(); k += step_) c = fused_step(&a[k], &b[k], std::min(step_, a.size() - k), c);
  return c;
}

// Every product and every cut term is exact in a double.
uint64_t TensorCore::fused_step(const Term* a, const Term* b, size_t count, uint64_t c) const {
  const Term addend = unpack_term(sum_, c);
  double largest = std::max(addend.scale, least_scale_);
  for (size_t k = 0; k < count; ++k) largest = std::max(largest, a[k].scale * b[k].scale);
  if (largest > kBeyondFinite) {
    double sum = addend.value;
    for (size_t k = 0; k < count; ++k) sum += a[k].value * b[k].value;
    return encode_float(format_of(sum_), sum);
  }
  const double to_units = precision_ / largest;
  auto units = static_cast<int64_t>(addend.value * to_units);
  for (size_t k = 0; k < count; ++k) units += static_cast<int64_t>(a[k].value * b[k].value * to_units);
  return encode(static_cast<double>(units) / to_units);
}

uint64_t TensorCore::encode(double sum) const {
  const FloatFormat format = format_of(sum_);
  // An f32 is truncated, and yet it overflows to infinity.
  const bool truncates = sum_ == Type::F32 && std::abs(sum) < 0x1p128;
  const uint64_t bits =
      truncates ? encode_float(format, sum, Rounding::Zero) & result_mask_ : encode_float(format, sum);
  return bits == format.sign() ? 0 : bits;
}

// Two products of f16 from zero, of the low and then of the high half of each register, and a plain addition.
uint64_t TensorCore::through_f16(std::span<const Term> a, std::span<const Term> b, uint64_t c) const {
  constexpr size_t kDeepest = 16;
  uint64_t sum = 0;
  for (const size_t half : {0, 2}) {
    std::array<Term, kDeepest> left;
    std::array<Term, kDeepest> right;
    for (size_t i = 0; i < a.size() / 2; ++i) {
      const size_t k = i / 2 * 4 + half + i % 2;
      left[i] = float_term(kF16, a[k].value);
      right[i] = float_term(kF16, b[k].value);
    }
    sum = fused_step(left.data(), right.data(), a.size() / 2, sum);
  }
  return encode_float(format_of(sum_), sticky_sum(unpack_term(sum_, sum).value, unpack_term(sum_, c).value));
}

uint64_t TensorCore::integer_sum(std::span<const Term> a, std::span<const Term> b, uint64_t c) const {
  int64_t sum = from_bits<int32_t>(c);
  for (size_t k = 0; k < a.size(); ++k) {
    const auto left = static_cast<int32_t>(a[k].value);
    const auto right = static_cast<int32_t>(b[k].value);
    sum += operand_ == Type::B1 ? std::popcount(static_cast<uint32_t>(left & right)) : left * right;
  }
  return static_cast<uint32_t>(saturates_ ? std::clamp<int64_t>(sum, INT32_MIN, INT32_MAX) : sum);
}

}  // namespace surefuse::sim
