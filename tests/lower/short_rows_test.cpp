// Short rows that are unrolled, and the interleaved loads and stores that they need.
#include <gmock/gmock.h>

#include "testing/devices.h"
#include "testing/lowering.h"
#include "testing/run_program.h"

namespace surefuse::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

using ShortRows = OnEachDevice;
SUREFUSE_ON_EACH_DEVICE(ShortRows);

/// Each part of the result is the greater of two neighbouring columns.
std::string restacked(int length, const char* dtype) {
  std::vector<std::string> parts;
  parts.reserve(length);
  for (int i = 0; i < length; ++i)
    parts.push_back(formatted("maximum(x[:, :, {}, None], x[:, :, {}, None])", i, (i + 1) % length));
  return formatted("input x: {}[M, N, {}]\ny = cat([{}], 2)\noutput y", dtype, length, join(parts, ", "));
}

constexpr const char* kStackedPlanes =
    "input x: f32[M, N, 1]\ninput z: f32[M, N, 1]\ny = cat([x, z, x * z], 2)\noutput y";

std::string kernel_of(const std::string& text, const char* target) {
  const std::vector<lower::Launch> launches = lowered(text, {{"M", 64}, {"N", 64}}, target).launches;
  EXPECT_EQ(launches.size(), 1);
  return ir::to_string(*launches.front().kernel);
}

TEST(UnrolledRows, AreStoredAsVectors) {
  EXPECT_THAT(kernel_of(restacked(3, "f32"), "cpu"),
              AllOf(HasSubstr("interleave 2"), Not(HasSubstr("where"))));
  // A longer store than one of each plane would leave gaps between neighbouring threads.
  EXPECT_THAT(kernel_of(kStackedPlanes, "sm_90"),
              AllOf(HasSubstr("store @y.2 align=1"), Not(HasSubstr("where"))));
  EXPECT_THAT(kernel_of(restacked(2, "bf16"), "sm_90"), HasSubstr("store @y.1 align=8"));
}

TEST(UnrolledRows, AreNotMadeWhereTheyWouldBeGathered) {
  for (const char* text : {"input x: f32[M, 4]\ninput i: i64[N]\ny = x[i]\noutput y",
                           "input x: f32[M, N, 5, 6]\ny = x[:, :, :, :5] * x[:, :, :1, :5]\noutput y"})
    EXPECT_THAT(kernel_of(text, "cpu"), Not(HasSubstr("interleave"))) << text;
  EXPECT_THAT(kernel_of(restacked(3, "f32"), "sm_90"), Not(HasSubstr("join")));
}

TEST_P(ShortRows, OfAnyLengthAndDtype) {
  for (const auto& [length, dtype] : {std::pair{2, "bf16"},
                                      {2, "f64"},
                                      {3, "u8"},
                                      {3, "f32"},
                                      {3, "bool"},
                                      {4, "i8"},
                                      {5, "f16"},
                                      {6, "i64"},
                                      {7, "f32"},
                                      {8, "f32"}}) {
    EXPECT_TRUE(verifies(shared_device(), restacked(length, dtype), {.dims = {{"M", 3}, {"N", 75}}}))
        << length << " of " << dtype;
  }
}

TEST_P(ShortRows, InAnyLayout) {
  for (const Placement& placement :
       {Placement{.misalignment = 1}, Placement{.strides = {200, 3, 1}}, Placement{.strides = {300, 4, 1}}}) {
    const Dims dims{{"M", 3}, {"N", 65}};
    const std::string text = restacked(3, "bf16");
    EXPECT_TRUE(verifies(shared_device(), text, {.dims = dims, .input_layouts = {{"x", placement}}}));
    EXPECT_TRUE(verifies(shared_device(), text, {.dims = dims, .output_layouts = {{"y", placement}}}));
    EXPECT_TRUE(
        verifies(shared_device(), kStackedPlanes, {.dims = dims, .output_layouts = {{"y", placement}}}));
  }
}

/// A `length` that is a symbol is never unrolled.
std::string reduced_rows(const char* dtype, const std::string& length, const char* result) {
  return formatted("input x: {}[M, N, {}]\ny = {}\noutput y", dtype, length, result);
}

constexpr const char* kCentred = "x - sum(x, 2)[:, :, None]";

TEST(UnrolledRows, AreReducedByOneThreadFromWholeVectors) {
  const std::string sums = kernel_of(reduced_rows("bf16", "3", "sum(x, 2)"), "sm_90");
  EXPECT_THAT(sums, AllOf(HasSubstr("load @x.0 align=8"), Not(HasSubstr("shuffle"))));
  EXPECT_THAT(kernel_of(reduced_rows("f32", "4", kCentred), "sm_90"),
              AllOf(HasSubstr("load @x.0 align=4"), HasSubstr("store @y.1 align=4")));
  EXPECT_THAT(kernel_of(reduced_rows("f32", "3", kCentred), "cpu"), HasSubstr("interleave"));
}

TEST(UnrolledRows, AreSearchedByOneThread) {
  EXPECT_THAT(kernel_of(reduced_rows("f32", "3", "argmax(x, 2)"), "sm_90"),
              AllOf(HasSubstr("f32x2 = load @x.0"), Not(HasSubstr("for ")), Not(HasSubstr("shuffle"))));
}

TEST(UnrolledRows, AreNotTooLongInBytes) {
  EXPECT_THAT(kernel_of(reduced_rows("f32", "8", kCentred), "sm_90"), HasSubstr("shuffle"));
  EXPECT_THAT(kernel_of(reduced_rows("i64", "8", kCentred), "cpu"), Not(HasSubstr("interleave")));
}

TEST(UnrolledRows, AreNotTooLongInCode) {
  EXPECT_THAT(kernel_of(reduced_rows("f32", "7", "sum(sin(x), 2)"), "sm_90"), Not(HasSubstr("shuffle")));
  EXPECT_THAT(kernel_of(reduced_rows("f32", "7", "sum(sin(cos(tan(sin(x)))), 2)"), "sm_90"),
              HasSubstr("shuffle"));
}

TEST(UnrolledRows, MayHaveOneElementGatheredButNotAll) {
  const char* inputs = "input x: f32[M, N, 5]\ninput table: f32[M, 5]\ninput i: i64[M, N]\n";
  EXPECT_THAT(kernel_of(formatted("{}y = sum(x, 2) + table[:, 0][i]\noutput y", inputs), "sm_90"),
              Not(HasSubstr("shuffle")));
  EXPECT_THAT(kernel_of(formatted("{}y = sum(x * table[i], 2)\noutput y", inputs), "sm_90"),
              HasSubstr("shuffle"));
}

TEST_P(ShortRows, AreReducedInThePlannedOrder) {
  for (const auto& [dtype, length, result] : {std::tuple{"f32", 3, kCentred},
                                              {"f32", 5, "softmax(x, 2)"},
                                              {"f32", 7, "sum(x, 2)"},
                                              {"f64", 6, "prod(x, 2)"},
                                              {"bf16", 3, "x / max(abs(x), 2)[:, :, None]"},
                                              {"f16", 8, "min(x, 2) + mean(x, 2)"},
                                              {"f32", 2, "sum(-abs(x) * 0, 2)"},
                                              {"f32", 3, "argmax(sqrt(round(x)), 2)"},
                                              {"bf16", 5, "argmin(round(x), 2) + max(x, 2)"},
                                              {"bool", 4, "argmax(x, 2)"},
                                              {"u8", 8, "argmin(x, 2)"},
                                              {"i8", 4, "any(x > 90, 2)"}}) {
    const Dims dims{{"M", 3}, {"N", 43}};
    Dims with_length = dims;
    with_length["L"] = length;
    const ProgramRun rolled =
        run_program(shared_device(), reduced_rows(dtype, "L", result), {.dims = with_length});
    const ProgramRun unrolled =
        run_program(shared_device(), reduced_rows(dtype, std::to_string(length), result),
                    {.dims = dims, .values = {{"x", rolled.inputs[0]}}});
    EXPECT_TRUE(unrolled.outputs == rolled.outputs) << result;
  }
}

TEST_P(ShortRows, AreReducedInAnyLayout) {
  for (const Placement& placement : {Placement{}, Placement{.misalignment = 1},
                                     Placement{.strides = {300, 4, 1}}, Placement{.strides = {200, -3, 1}}}) {
    for (const char* result : {"sum(x[:, 1:], 2)", kCentred}) {
      EXPECT_TRUE(verifies(shared_device(), reduced_rows("f32", "3", result),
                           {.dims = {{"M", 3}, {"N", 65}}, .input_layouts = {{"x", placement}}}))
          << result;
    }
  }
}

// The pairs are part of a longer row here, and the first and last of the input's elements are read.
constexpr const char* kSwappedPairs[] = {
    "x + reshape(cat([-x[:, 1::2, None], x[:, ::2, None]], 2), [M, 64])",
    "reshape(cat([-x[:, 1::2, None], x[:, ::2, None]], 2), [M, 32, 2]) / sum(x * x, 1)[:, None, None]",
    "pad(reshape(pad(exp(x[:, 1::2, None]), [[0, 0], [0, 0], [0, 1]], 0), [M, 64]), [[0, 0], [1, -1]], 0)",
};

TEST_P(ShortRows, InterleavedWithinALongRow) {
  for (const char* result : kSwappedPairs) {
    const std::string text = formatted("input x: f32[M, 64]\ny = {}\noutput y", result);
    EXPECT_TRUE(verifies(shared_device(), text, {.dims = {{"M", 5}}})) << result;
  }
}

TEST(InterleavedParts, NeedNoMaskForEachLaneOnACpu) {
  for (const char* result : kSwappedPairs) {
    const lower::LoweredProgram program =
        lowered(formatted("input x: f32[M, 64]\ny = {}\noutput y", result), {{"M", 64}}, "cpu");
    const ir::Kernel& kernel = *program.launches.back().kernel;
    EXPECT_TRUE(uses(program, ir::Opcode::LoadPattern)) << result;
    for (const ir::Instruction& load : kernel.instructions) {
      if (load.opcode != ir::Opcode::LoadPattern || load.operands[1] == ir::kNone) continue;
      EXPECT_EQ(kernel[load.operands[1]].type.lanes, 1) << result;
    }
  }
}

TEST(InterleavedParts, AreNotStoredBeforeTheyAreSpreadOut) {
  const char* text = R"(
    input x: bf16[M, 1024]
    part = tanh(sin(x)) * exp(x)
    y = reshape(pad(part[:, :, None], [[0, 0], [0, 0], [0, 1]], 0), [M, 2048])
    output y)";
  EXPECT_EQ(lowered(text, {{"M", 65536}}).launches.size(), 1);
}

}  // namespace
}  // namespace surefuse::test
