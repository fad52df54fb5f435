#include "runtime/overlap.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>
#include <vector>

#include "support/layout.h"

namespace surefuse::runtime {
namespace {

constexpr int kBytes = 1280;

Buffer random_view(std::mt19937& random, std::byte* middle) {
  const DType dtype = std::array{DType::U8, DType::F16, DType::F32}[random() % 3];
  std::vector<std::int64_t> shape(random() % 4);
  std::vector<std::int64_t> strides(shape.size());
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    shape[axis] = random() % 20 == 0 ? 0 : 1 + random() % 4;
    strides[axis] = static_cast<int>(random() % 25) - 12;
  }
  return {middle + random() % 16 * size_of(dtype), dtype, shape, strides};
}

/// How many elements lie on each byte.
std::vector<int> coverage(const Buffer& view, const std::byte* memory) {
  std::vector<int> counts(kBytes);
  const int size = size_of(view.dtype());
  for_each_offset(view.shape(), view.strides(), [&](std::int64_t offset) {
    const std::int64_t first = static_cast<const std::byte*>(view.data()) - memory + offset * size;
    for (int byte = 0; byte < size; ++byte) ++counts[first + byte];
  });
  return counts;
}

TEST(Overlap, AgreesWithCountingEveryByte) {
  std::vector<std::byte> memory(kBytes);
  std::mt19937 random(1);
  for (int trial = 0; trial < 4000; ++trial) {
    const Buffer a = random_view(random, &memory[kBytes / 2]);
    const Buffer b = random_view(random, &memory[kBytes / 2]);
    const std::vector<int> in_a = coverage(a, memory.data());
    const std::vector<int> in_b = coverage(b, memory.data());
    bool shared = false;
    for (int byte = 0; byte < kBytes; ++byte) shared |= in_a[byte] > 0 && in_b[byte] > 0;
    ASSERT_EQ(may_overlap(a, b), shared) << "trial " << trial;
    ASSERT_EQ(may_overlap_itself(a), *std::max_element(in_a.begin(), in_a.end()) > 1) << "trial " << trial;
  }
}

TEST(Overlap, IsExactForHugeSlicesOfOneTensor) {
  const auto at = [](std::uintptr_t element) { return reinterpret_cast<void*>(4096 + 4 * element); };
  const std::int64_t rows = 100'000'000;
  const Buffer left(at(0), DType::F32, {rows, 1000}, {3000, 1});
  EXPECT_FALSE(may_overlap_itself(left));
  EXPECT_FALSE(may_overlap(left, Buffer(at(1000), DType::F32, {2000, rows}, {1, 3000})));
  EXPECT_TRUE(may_overlap(left, Buffer(at(1000), DType::F32, {2001, rows}, {1, 3000})));
  EXPECT_FALSE(may_overlap(Buffer(at(0), DType::F32, {rows}, {2}), Buffer(at(1), DType::F32, {rows}, {4})));
}

TEST(Overlap, TensorsCoincideOnlyElementForElement) {
  std::array<float, 4> memory{};
  const Buffer matrix(memory.data(), DType::F32, {2, 1, 2});
  EXPECT_TRUE(coincide(matrix, Buffer(memory.data(), DType::I32, {2, 1, 2}, {2, 99, 1})));
  EXPECT_FALSE(coincide(matrix, Buffer(memory.data(), DType::F32, {2, 1, 2}, {1, 1, 2})));
  EXPECT_FALSE(coincide(matrix, Buffer(memory.data(), DType::F16, {2, 1, 2})));
}

}  // namespace
}  // namespace surefuse::runtime
