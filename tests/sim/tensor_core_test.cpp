// Where the generations of tensor cores differ. `tests/conformance` holds Hopper's to a GPU.
#include "sim/tensor_core.h"

#include <gtest/gtest.h>

#include <vector>

#include "sim/instructions/floats.h"

namespace surefuse::sim {
namespace {

/// The sum of `addend` and of each element of `a` times `b`.
float dot(int capability, Type type, const std::vector<double>& a, double b, float addend) {
  const auto term = [&](double value) { return unpack_term(type, encode_float(format_of(type), value)); };
  std::vector<Term> left(32 / bytes_of(type), term(0));
  std::transform(a.begin(), a.end(), left.begin(), term);
  const TensorCore core(capability, MatrixInstruction::Mma, type, Type::F32, false);
  return from_bits<float>(core.multiply_add(left, std::vector(left.size(), term(b)), to_bits(addend)));
}

TEST(TensorCore, HopperKeepsOneMoreBitThanAmpere) {
  const std::vector<double> quarters_of_an_ulp(4, 0x1p-25);
  EXPECT_EQ(dot(90, Type::BF16, quarters_of_an_ulp, 1, 1), 1 + 0x1p-23F);
  EXPECT_EQ(dot(80, Type::BF16, quarters_of_an_ulp, 1, 1), 1);
}

TEST(TensorCore, AmpereTruncatesAfterEightProducts) {
  const std::vector<double> halves_of_an_ulp = {0x1p-24, 0, 0, 0, 0, 0, 0, 0, 0x1p-24};
  EXPECT_EQ(dot(100, Type::BF16, halves_of_an_ulp, 1, 1), 1 + 0x1p-23F);
  EXPECT_EQ(dot(86, Type::BF16, halves_of_an_ulp, 1, 1), 1);
}

TEST(TensorCore, AdaKeepsThirteenBitsOfAnFp8Sum) {
  EXPECT_EQ(dot(89, Type::E4M3, {0x1p-6, 0x1p-7}, 0x1p-7, 1), 1 + 0x1p-13F);
  EXPECT_EQ(dot(120, Type::E4M3, {0x1p-6, 0x1p-7}, 0x1p-7, 1), 1 + 0x1p-13F + 0x1p-14F);
}

}  // namespace
}  // namespace surefuse::sim
