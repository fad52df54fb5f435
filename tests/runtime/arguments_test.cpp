#include "runtime/arguments.h"

#include <gmock/gmock.h>

#include <array>
#include <set>

#include "runtime/signature.h"
#include "testing/errors.h"
#include "text/parse.h"

namespace surefuse::runtime {
namespace {

using test::error_of;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Arguments : public ::testing::Test {
 protected:
  Buffer at(int element, List<std::int64_t> shape, List<std::int64_t> strides = {}) {
    return {&memory[element], DType::F32, shape, strides};
  }

  fuse::Call describe() const { return describe_call(program, inputs, outputs); }
  std::string refusal() const {
    return error_of([&] { describe(); });
  }

  const graph::Program program = text::parse(R"(
input x: f32[M, N]
input w: f32[N]
scalar k: i8
y = x * w * k
z = y + 1
output y, z)");
  alignas(16) std::array<float, 64> memory{};
  std::vector<Argument> inputs{at(0, {2, 3}), at(8, {3}), 2};
  std::vector<Buffer> outputs{at(16, {2, 3}), at(32, {2, 3})};
};

TEST_F(Arguments, ThatAreContiguousAlignedAndApartMakeTheDefaultCall) {
  EXPECT_TRUE(describe() == default_call(program, {2, 3}));
}

TEST_F(Arguments, KeepTheirStridesAndAlignment) {
  inputs[0] = at(5, {2, 3}, {-3, 0});
  EXPECT_TRUE((describe().inputs[0] == fuse::Layout{{-3, 0}, false}));
}

TEST_F(Arguments, MustAllBeGiven) {
  outputs.pop_back();
  EXPECT_EQ(refusal(), "the program has 2 outputs (y, z), but the call gives 1");
  inputs.emplace_back(1);
  EXPECT_EQ(refusal(), "the program has 3 inputs (x, w, k), but the call gives 4");
}

TEST_F(Arguments, MustHaveTheDeclaredTypes) {
  inputs[2] = 0.5;
  EXPECT_THAT(refusal(), HasSubstr("'k' is a scalar of i8, so it cannot take a floating-point number"));
  inputs[2] = at(0, {});
  EXPECT_THAT(refusal(), HasSubstr("'k' is a scalar, so it takes a number"));
  inputs[0] = 1;
  EXPECT_EQ(refusal(), "input 'x' must be f32[M, N], but the call gives a number");
  inputs[0] = at(0, {6});
  EXPECT_EQ(refusal(), "input 'x' must be f32[M, N], but the call gives f32[6]");
  inputs[0] = Buffer(memory.data(), DType::I32, {2, 3});
  EXPECT_EQ(refusal(), "input 'x' must be f32[M, N], but the call gives i32[2, 3]");
}

TEST_F(Arguments, MustAgreeOnEachSymbol) {
  outputs[1] = at(32, {3, 2});
  EXPECT_EQ(refusal(), "output 'z' must be f32[2, 3], but the call gives f32[3, 2]");
  inputs[1] = at(8, {4});
  EXPECT_THAT(refusal(), AllOf(HasSubstr("N"), HasSubstr("3"), HasSubstr("4")));
}

TEST_F(Arguments, MustHaveUsablePointers) {
  outputs[0] = Buffer(static_cast<const void*>(&memory[16]), DType::F32, {2, 3});
  EXPECT_EQ(refusal(), "output 'y' has a pointer to const");
  inputs[1] = Buffer(reinterpret_cast<char*>(memory.data()) + 2, DType::F32, {3});
  EXPECT_THAT(refusal(), HasSubstr("input 'w' is misaligned"));
  inputs[1] = Buffer(nullptr, DType::F32, {3});
  EXPECT_EQ(refusal(), "input 'w' has a null pointer");
}

TEST_F(Arguments, ThatAreEmptyMayBeNull) {
  const Buffer empty(nullptr, DType::F32, {0, 3});
  inputs[0] = empty;
  outputs = {empty, empty};
  EXPECT_THAT(describe().symbols, ElementsAre(0, 3));
}

TEST_F(Arguments, OutputsMayInterleaveButNotOverlap) {
  outputs = {at(16, {2, 3}, {6, 1}), at(19, {2, 3}, {6, 1})};
  EXPECT_TRUE(describe().overlaps.empty());
  outputs[1] = at(20, {2, 3}, {6, 1});
  EXPECT_EQ(refusal(), "outputs 'y' and 'z' overlap");
  outputs[0] = at(16, {2, 3}, {2, 1});
  EXPECT_THAT(refusal(), HasSubstr("output 'y' overlaps itself"));
}

TEST_F(Arguments, OverlapsOfOutputsWithInputsAreListed) {
  outputs = {at(0, {2, 3}), at(10, {2, 3})};
  EXPECT_TRUE((describe().overlaps == std::vector<fuse::Overlap>{{0, 0, true}, {1, 1, false}}));
}

TEST_F(Arguments, HaveOneSignatureAtAnyAddresses) {
  outputs = {at(0, {2, 3}), at(32, {2, 3})};
  const std::string in_place(Signature(inputs, outputs, {}).bytes());
  inputs = {at(40, {2, 3}), at(4, {3}), 7};
  outputs = {at(40, {2, 3}), at(16, {2, 3})};
  EXPECT_EQ(Signature(inputs, outputs, {}).bytes(), in_place);
}

TEST_F(Arguments, HaveAnotherSignatureWheneverAChecksResultMayDiffer) {
  std::set<std::string> seen;
  const auto is_new = [&](List<SymbolValue> symbols = {}) {
    return seen.emplace(Signature(inputs, outputs, symbols).bytes()).second;
  };
  for (const Buffer& output : {at(32, {2, 3}), at(33, {2, 3}), at(32, {3, 2}, {3, 1}), at(32, {2, 3}, {1, 2}),
                               at(0, {2, 3}), at(4, {2, 3}), at(1, {2, 3}), at(2, {2, 3}), at(16, {2, 3}),
                               Buffer(nullptr, DType::F32, {2, 3}), Buffer(&memory[32], DType::I32, {2, 3}),
                               Buffer(static_cast<const void*>(&memory[32]), DType::F32, {2, 3}),
                               Buffer(reinterpret_cast<char*>(&memory[32]) + 1, DType::F32, {2, 3})}) {
    outputs[1] = output;
    EXPECT_TRUE(is_new()) << "after " << seen.size();
  }
  inputs[2] = 2.0;
  EXPECT_TRUE(is_new());
  EXPECT_TRUE(is_new({{"M", 2}}));
  EXPECT_TRUE(is_new({{"M", 3}}));
  EXPECT_TRUE(is_new({{"N", 3}}));
}

TEST(Buffer, RefusesAShapeThatNoTensorHas) {
  const auto refusal = [](List<std::int64_t> shape, List<std::int64_t> strides) {
    return error_of([&] { return Buffer(nullptr, DType::F32, shape, strides); });
  };
  EXPECT_EQ(refusal({2, -1}, {}), "the shape [2, -1] has a negative extent");
  EXPECT_THAT(refusal({2, 3}, {1}), HasSubstr("one stride for each axis"));
  EXPECT_THAT(refusal({1 << 30, 1 << 30, 1 << 30}, {}), HasSubstr("does not fit in 64 bits"));
}

TEST(Buffer, OfAnyRankOwnsItsShape) {
  std::vector<Buffer> copies;
  copies.assign(2, Buffer(nullptr, DType::F32, {1, 2, 1, 1, 1, 1, 1, 3}));
  EXPECT_THAT(std::vector(copies[1].strides().begin(), copies[1].strides().end()),
              ElementsAre(6, 3, 3, 3, 3, 3, 3, 1));
}

}  // namespace
}  // namespace surefuse::runtime
