// What planning decides, read from the printed plan.
#include <gmock/gmock.h>

#include "testing/lowering.h"

namespace surefuse::test {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

std::string planned(const std::string& text, const char* target = "sm_90",
                    const plan::MathOptions& math = {}) {
  const graph::Program program = text::parse(text);
  return plan::to_string(lower::plan_call(program, call_of(program), plan::find_target(target), math));
}

TEST(FmaFusion, TakesOnlyAProductThatNothingElseUses) {
  const char* text =
      "input a: f32[8]\ninput b: f32[8]\nq = a * a\ny = a * b + 1\nz = (q + 1) * q\noutput y, z";
  EXPECT_EQ(planned(text), R"(%0: f32[8] = input  # a
%1: f32[8] = input  # b
%2: f32[8] = mul (%0, %0)  # q
%4: f32[8] = fma (%0, %1, 1.0)  # y
%5: f32[8] = add (%2, 1.0)
%6: f32[8] = mul (%5, %2)  # z
output %4, %6
)");
  EXPECT_THAT(planned(text, "sm_90", {.fma = false}), Not(HasSubstr("fma")));
}

TEST(FmaFusion, StopsAtAFence) {
  EXPECT_THAT(planned("input a: f32[8]\ny = fence(a * a) + 1\noutput y"),
              AllOf(Not(HasSubstr("fma")), Not(HasSubstr("fence"))));
}

TEST(Accuracy, IsCoarseOnlyOnTheWayToSixteenBits) {
  const char* text = "input x: f32[8]\ny = bf16(exp(x))\nz = log(x)\noutput y, z";
  EXPECT_THAT(planned(text), AllOf(HasSubstr("exp (%0) coarse\n"), HasSubstr("log (%0) full")));
  EXPECT_THAT(planned(text, "sm_90", {.portable = true}), HasSubstr("exp (%0)\n"));
}

TEST(Order, FollowsTheRowAndTheTargetButNotTheBatch) {
  for (const int rows : {1, 3, 100000}) {
    const std::string text = formatted("input x: f32[{}, 4096]\ny = sum(x, 1)\noutput y", rows);
    EXPECT_THAT(planned(text), HasSubstr("lanes=256 chunk=1024  # y"));
    EXPECT_THAT(planned(text, "cpu"), HasSubstr("lanes=64  # y"));
    EXPECT_EQ(planned(text, "cpu", {.portable = true}), planned(text, "sm_90", {.portable = true}));
  }
}

TEST(Order, IsFixedWhereverTheBatchIsKept) {
  const char* inputs = "input x: f32[5, 100, 200]\ninput table: f32[77, 5]\ninput ids: i64[5, 100]\n";
  for (const char* rows : {"max(x, 2)", "var(x, 1)", "sum(x, 2, true)[:, :, 0]",
                           "index_select(x[:, 0], 1, iota(50))", "table[ids][:, :, 0]"}) {
    const std::string text = formatted("{}y = sum(transpose({}), 0)\noutput y", inputs, rows);
    EXPECT_THAT(planned(text), ContainsRegex("lanes=[0-9]+  # y")) << rows;
  }
  EXPECT_THAT(planned(formatted("{}y = sum(max(table, 1, true) * table, 0)\noutput y", inputs)),
              Not(HasSubstr("lanes")));
}

TEST(Order, IsFreeOnlyOverTheFirstAxisOfAnInput) {
  const char* inputs = "input x: bf16[256, 512]\ninput w: bf16[512, 384]\ninput scale: f32[384]\n";
  const auto summed = [&](const char* terms) {
    return planned(formatted("{}y = sum(f32({}), 0)\noutput y", inputs, terms));
  };
  for (const char* terms : {"transpose(w) @ transpose(x)", "f32(iota(100))[:, None, None] * x",
                            "f32(iota(100))[:, None] * x[:, 0]", "scale[:, None] * x[:, 0]",
                            "scale[:, None] * x[:1, 0]", "x @ transpose(w[:, :256] @ x)"})
    EXPECT_THAT(summed(terms), ContainsRegex("lanes=[0-9]+  # y")) << terms;
  for (const char* terms : {"x @ w * scale", "transpose(x) @ x"})
    EXPECT_THAT(summed(terms), Not(ContainsRegex("lanes=[0-9]+  # y"))) << terms;
}

TEST(Order, IsFixedWhereEitherFactorMayHoldTheBatch) {
  const char* inputs = "input x: f32[256, 512]\ninput w: f32[384, 512]\ninput one: f32[1, 64, 512]\n";
  for (const char* terms :
       {"w @ transpose(x)", "w @ transpose(x[:1])", "w @ transpose(reshape(one, [64, 512]))",
        "reshape(w[:, None] * x[:1], [384, 512])", "reshape(w[:, :1, None] * x[:, :8], [384, 2048])",
        "reshape(w[:, :8, None] * x[:, 0], [384, 2048])"}) {
    EXPECT_THAT(planned(formatted("{}y = sum({}, 0)\noutput y", inputs, terms)),
                ContainsRegex("lanes=[0-9]+  # y"))
        << terms;
  }
}

TEST(Order, IsFreeWhereAnotherUseShowsWhichIsTheWeight) {
  const std::string inputs =
      "input x: f32[256, 512]\ninput w: f32[384, 512]\ninput saved: f32[256, 384]\n"
      "input next: f32[8, 384]\ninput scale: f32[512]\nh = x @ transpose(w)\n";
  for (const char* rest :
       {"y = sum(h, 0)\nz = h * saved\noutput y, z", "y = sum(h, 0)\nz = h @ transpose(next)\noutput y, z",
        "y = sum(x[:, :, None] * scale[:, None] * f32(iota(49)), [0, 2])\noutput y"})
    EXPECT_THAT(planned(inputs + rest), Not(ContainsRegex("lanes=[0-9]+  # y"))) << rest;
}

TEST(Order, IsFixedWhereASumDownAWeightServesOtherRows) {
  const auto is_fixed = [](int rows, const char* use) {
    return ::testing::Value(
        planned(formatted("input x: f32[{}, 20]\ninput w: f32[3000, 20]\ns = sum(w, 0)\ny = {}\noutput y",
                          rows, use)),
        ContainsRegex("lanes=[0-9]+.*  # s"));
  };
  for (const int rows : {1, 3, 3000}) {
    for (const char* use : {"x / sqrt(s)", "x @ s[:, None]", "sum(x[:, None] * (w / s), 2)",
                            "s[i64(x[:, 0])]", "(w / s)[i64(x[:, 0])]", "x * max(w / s, 0)"})
      EXPECT_TRUE(is_fixed(rows, use)) << use;
    for (const char* use : {"w - s / 3000", "s * 2"}) EXPECT_FALSE(is_fixed(rows, use)) << use;
  }
  EXPECT_FALSE(is_fixed(3000, "x + (w - s / 3000)")) << "a residual has the same rows";
}

TEST(Order, IsFreeInABatchNormBeforeALinearLayer) {
  EXPECT_THAT(planned("input x: f32[3000, 64]\ninput w: f32[128, 64]\ns = sum(x, 0)\n"
                      "y = reshape(x - s / 3000, [30, 100, 64]) @ transpose(w)\noutput y"),
              Not(ContainsRegex("lanes=[0-9]+[^\n]*  # s")));
}

TEST(Order, IsFreeWhereTheColumnsWereJoinedOrCut) {
  const std::string inputs = "input a: f32[300, 20]\ninput b: f32[300, 44]\ninput scale: f32[64]\n";
  for (const char* terms : {"cat([a, b], 1) * scale", "b[:, :32] * scale[:32]"})
    EXPECT_THAT(planned(formatted("{}y = sum({}, 0)\noutput y", inputs, terms)), Not(HasSubstr("lanes")))
        << terms;
}

TEST(Order, IsFreeInTheGradientOfABatchNorm) {
  EXPECT_THAT(planned("input dy: f32[300, 20]\ninput x: f32[300, 20]\ninput mean: f32[1, 20]\n"
                      "s = sum(dy, 0, true)\ndx = dy - s * (x - mean)\ndw = s * mean\noutput dx, dw"),
              Not(HasSubstr("lanes")));
}

TEST(Order, IsFixedWhereAnOperandWasBroadcastToTheBatch) {
  EXPECT_THAT(planned("input x: f32[40, 300]\ninput v: f32[300, 1]\ns = sum(expand(v, [300, 40]), 0)\n"
                      "y = sum(x, 1) / s\noutput y"),
              ContainsRegex("lanes=[0-9]+.*  # s"));
}

TEST(Order, IsLeftToTheScheduleWhereItChangesNoBit) {
  EXPECT_THAT(planned("input x: f32[3, 4096]\ny = max(x, 1)\noutput y"), Not(HasSubstr("lanes")));
}

TEST(Algorithms, ALongRowKeepsARunningMaximumOnAGpu) {
  const char* text = "input x: f32[3, 8192]\ny = logsumexp(x, 1)\noutput y";
  EXPECT_THAT(planned(text), HasSubstr("sum_exp"));
  EXPECT_THAT(planned(text, "cpu"), Not(HasSubstr("sum_exp")));
}

TEST(Algorithms, ALongScanIsCutIntoSegmentsOnAGpu) {
  const char* text = "input x: f32[100000]\ny = cumsum(x, 0)\noutput y";
  EXPECT_THAT(planned(text), AllOf(Not(HasSubstr("f64")), HasSubstr("lanes=128 chunk=32 segment=4096")));
  EXPECT_THAT(planned(text, "gfx942"), AllOf(HasSubstr("f64[49] = cumsum"), HasSubstr("segment=2048")));
  EXPECT_THAT(planned(text, "cpu"), Not(HasSubstr("segment")));
}

TEST(Algorithms, AHandWrittenScheduleKeepsTheProgramsReductions) {
  const std::string text = "input x: f32[8, 64]\ny = var(x, 1)\noutput y\n";
  EXPECT_THAT(planned(text), Not(HasSubstr("welford")));
  EXPECT_THAT(planned(text + "schedule { y.split(0, 2) }"), HasSubstr("welford"));
}

TEST(Products, AnOddTermOfBf16FollowsThePairsOnACpu) {
  EXPECT_THAT(planned("input a: bf16[4, 33]\ninput b: bf16[33, 16]\ny = a @ b\noutput y", "cpu"),
              AllOf(HasSubstr("bf16[4, 32] = slice"), ContainsRegex("= matmul .*\n.* = fma ")));
}

}  // namespace
}  // namespace surefuse::test
