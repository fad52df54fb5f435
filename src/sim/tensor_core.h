// What a tensor core computes, to the bit. It adds several exact products and the accumulator in one step:
// each is cut to a fixed number of bits below the largest, and the sum is cut again.
#pragma once

#include <cstdint>
#include <span>

#include "sim/ptx/types.h"

namespace surefuse::sim {

/// An operand, unpacked.
struct Term {
  double value;
  /// The power of two in its exponent field, so a subnormal is not normalized. Zeros get one that is too
  /// small to count, and infinities and NaNs one that is too large to miss.
  double scale;
};

/// The element in the low bits. For `Type::B1` that is eight of them.
Term unpack_term(Type type, uint64_t bits);

enum class MatrixInstruction : uint8_t { Mma, Wmma, Wgmma };

class TensorCore {
 public:
  /// `saturates` is `.satfinite`, for integers.
  TensorCore(int capability, MatrixInstruction instruction, Type operand, Type sum, bool saturates);

  Type sum_type() const { return sum_; }

  /// The bits of `a . b + c`.
  uint64_t multiply_add(std::span<const Term> a, std::span<const Term> b, uint64_t c) const;

 private:
  uint64_t fused_step(const Term* a, const Term* b, size_t count, uint64_t c) const;
  uint64_t through_f16(std::span<const Term> a, std::span<const Term> b, uint64_t c) const;
  uint64_t integer_sum(std::span<const Term> a, std::span<const Term> b, uint64_t c) const;
  uint64_t encode(double sum) const;

  Type operand_;
  Type sum_;
  bool saturates_;
  bool widens_ = false;   ///< The assembler converts fp8 to f16.
  size_t step_ = 0;       ///< How many products are added at once.
  double precision_ = 0;  ///< 2 to the number of fraction bits that each keeps.
  double least_scale_ = 0;
  uint32_t result_mask_ = ~0U;  ///< Of an f32.
};

}  // namespace surefuse::sim
