// What lowering and the passes after it make, read from the printed kernel IR.
#include <gmock/gmock.h>

#include "testing/lowering.h"

namespace surefuse::test {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

std::vector<std::string> kernels_of(const std::string& text, const char* target = "sm_90") {
  std::vector<std::string> printed;
  for (const lower::Launch& launch : lowered(text, {}, target).launches)
    printed.push_back(ir::to_string(*launch.kernel));
  return printed;
}

TEST(Masks, GuardOnlyALoopThatOvershoots) {
  EXPECT_THAT(kernels_of("input x: f32[1024]\ny = x * 2\noutput y"),
              ElementsAre(ContainsRegex(R"(f32x4 = load @x.0 align=4 \(%[0-9]+, _\))")));
  EXPECT_THAT(kernels_of("input x: f32[1028]\ny = x * 2\noutput y"),
              ElementsAre(ContainsRegex(R"(f32x4 = load @x.0 align=4 \(%[0-9]+, %[0-9]+\))")));
}

TEST(Windows, TheTapsOfAWideOneShareWholeVectors) {
  const std::string kernel =
      kernels_of("input x: f32[4100]\ny = x[:-4] + x[1:-3] + x[2:-2] + x[3:-1] + x[4:]\noutput y").front();
  EXPECT_THAT(kernel,
              AllOf(HasSubstr("f32x4 = load"), Not(HasSubstr("f32x2 = load")), Not(HasSubstr("f32 = load"))));
}

TEST(Folds, NeedSharedMemoryOnlyAcrossWarps) {
  EXPECT_THAT(kernels_of("input x: f32[4, 128]\ny = sum(x, 1)\noutput y"),
              ElementsAre(AllOf(HasSubstr("shuffle"), Not(HasSubstr("shared")), Not(HasSubstr("barrier")))));
  EXPECT_THAT(kernels_of("input x: f32[4096, 4096]\ny = sum(x, 1)\noutput y"),
              ElementsAre(ContainsRegex("store @partial.*barrier block.*load @partial")));
}

TEST(Approximations, DoNotShowAGpusCompilerTheirConstantOperands) {
  const auto kernel_for = [](const std::string& result, const char* target = "sm_90") {
    return kernels_of("input x: f32[8, 4]\ny = " + result + "\noutput y", target).front();
  };
  for (const char* result : {"x / 33 + 1", "x * exp(f32(iota(4)))", "rsqrt(pad(x, [[0, 0], [0, 4]], 33))"}) {
    EXPECT_THAT(kernel_for(result), HasSubstr("opaque")) << result;
    EXPECT_THAT(kernel_for(result, "cpu"), Not(HasSubstr("opaque"))) << result;
  }
  for (const char* result : {"33 / x + 1", "exp(x * 33)", "log(where(x > 0, x, 33))"})
    EXPECT_THAT(kernel_for(result), Not(HasSubstr("opaque"))) << result;
}

TEST(Passes, OverARowOnACpuRepeatNoCostlyFunction) {
  for (const char* result :
       {"softmax(30 * tanh(a / 30) + b)", "softmax(tanh(a) * sin(b))",
        "tanh(a) / sum(tanh(a), 1, keepdims=True) + sin(b) / max(sin(b), 1, keepdims=True)"}) {
    const std::string kernel =
        kernels_of(formatted("input a: f32[8, 2048]\ninput b: f32[8, 2048]\ny = {}\noutput y", result), "cpu")
            .front();
    EXPECT_THAT(kernel, HasSubstr("= tanh")) << result;
    for (const char* function : {"= tanh", "= sin", "= exp"})
      EXPECT_EQ(kernel.find(function), kernel.rfind(function)) << function << " in " << result;
  }
}

TEST(Peepholes, AddSixteenBitFloatsInPairsOnAGpu) {
  const char* text = "input x: bf16[1024]\ny = x + x\noutput y";
  EXPECT_THAT(kernels_of(text), ElementsAre(HasSubstr("bf16x8 = add")));
  EXPECT_THAT(kernels_of(text, "cpu"), ElementsAre(Not(HasSubstr("bf16x16 = add"))));
}

TEST(Peepholes, RoundOnACpuOnlyWhatMayNotBeABf16) {
  const auto kernel_for = [](const std::string& value) {
    return kernels_of("input x: bf16[64]\nh = f32(x)\ny = f32(bf16(" + value + ")) * 3\noutput y", "cpu")
        .front();
  };
  for (const char* value : {"maximum(h, 0)", "where(h > 1, -h, 0.5)"})
    EXPECT_THAT(kernel_for(value), Not(HasSubstr("call round_"))) << value;
  for (const char* value : {"maximum(h, 0.1)", "where(h > 1, h * h, 0.5)", "where(h > 1, h, 0.1)"})
    EXPECT_THAT(kernel_for(value), HasSubstr("call round_")) << value;
}

TEST(Peepholes, LookUpHalfAByteOnACpu) {
  EXPECT_THAT(kernels_of("input x: u8[64]\ny = f32(x >> 4) - 8\noutput y", "cpu"),
              ElementsAre(ContainsRegex("call centered_high_nibble .* # y")));
  EXPECT_THAT(kernels_of("input x: u8[64]\ny = f32(x >> 3) - 8\noutput y", "cpu"),
              ElementsAre(Not(HasSubstr("nibble"))));
}

}  // namespace
}  // namespace surefuse::test
