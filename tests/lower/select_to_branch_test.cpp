// Selects that a CPU takes as branches.
#include <gmock/gmock.h>

#include "testing/lowering.h"
#include "testing/run_program.h"

namespace surefuse::test {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

std::string program_for(std::string_view result) {
  return formatted(
      "input x: f32[M, 96]\ninput c: f32[M, 1]\ninput i: i64[M]\nrow = reshape(iota(M), [M, 1])\n"
      "y = {}\noutput y",
      result);
}

std::string kernel_for(std::string_view result, const char* target = "cpu") {
  return ir::to_string(*lowered(program_for(result), {{"M", 5}}, target).launches.back().kernel);
}

constexpr const char* kPredictable[] = {
    "cat([exp(x[:, 48:]), sin(x[:, :48])], 1) * x",
    "cat([exp(x[:, 64:]), sin(x[:, :32]), tanh(x[:, 16:48])], 1) / sum(x * x, 1, keepdims=True)",
    "where(row % 2 == 0, exp(x), -x)",
    "where(row < 2, exp(sin(x)), c * x) + sin(x)",
    "where(row < 2, exp(x) > 1, x > c)",
    "where(row < 3, exp(x[i % M]), x)",
};

TEST(SelectToBranch, ComputesOnlyTheSideThatIsTaken) {
  for (const char* result : kPredictable) {
    EXPECT_THAT(kernel_for(result), HasSubstr("@chosen")) << result;
    EXPECT_THAT(kernel_for(result, "sm_90"), Not(HasSubstr("@chosen"))) << result;
    EXPECT_TRUE(verifies(backend::open_device("cpu"), program_for(result), {.dims = {{"M", 5}}})) << result;
  }
}

TEST(SelectToBranch, LeavesWhatIsCheapOrSharedOrDependsOnData) {
  for (const char* result :
       {"where(row < 2, x + 1, -x)", "where(row < 2, exp(x), -x) + exp(x)", "where(row < 2, exp(x), 0)",
        "where(c > 0, exp(x), -x)", "cat([exp(x[:, 51:]), sin(x[:, :51])], 1)"})
    EXPECT_THAT(kernel_for(result), Not(HasSubstr("@chosen"))) << result;
}

TEST(SelectToBranch, TheConditionsIntegersStillWrap) {
  const char* result = "where(i32(row) * 1_000_000_000 > 0, exp(x), -x)";
  EXPECT_THAT(kernel_for(result), HasSubstr("@chosen"));
  EXPECT_TRUE(verifies(backend::open_device("cpu"), program_for(result), {.dims = {{"M", 5}}}));
}

TEST(SelectToBranch, WhatIsUpdatedInPlaceIsReadBeforeItIsWritten) {
  EXPECT_TRUE(verifies(backend::open_device("cpu"), program_for("where(row < 2, exp(x), sin(x))"),
                       {.dims = {{"M", 5}}, .in_place = {{"y", "x"}}}));
}

}  // namespace
}  // namespace surefuse::test
