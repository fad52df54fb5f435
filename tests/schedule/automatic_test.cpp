// Which scheduler takes a group, and the parameters that it prints.
#include <gmock/gmock.h>

#include "testing/lowering.h"

namespace surefuse::test {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

/// Of the last launch.
std::string choice_for(const std::string& inputs, const std::string& result, const char* target = "sm_90") {
  const lower::Launch launch = lowered(inputs + "\ny = " + result + "\noutput y", {}, target).launches.back();
  return launch.scheduler + ": " + launch.parameters;
}

TEST(Schedulers, EachTakesItsKindOfGroup) {
  const char* x = "input x: bf16[4096, 4096]";
  for (const auto& [result, scheduler] : {std::pair{"x * 2", "elementwise"},
                                          {"x + transpose(x)", "transpose"},
                                          {"softmax(x)", "rows"},
                                          {"softmax(reshape(x, [64, 64, 4096]), 1)", "columns"},
                                          {"cumsum(x, 1)", "scan"},
                                          {"x @ x", "product"}}) {
    for (const char* target : {"sm_90", "cpu"})
      EXPECT_THAT(choice_for(x, result, target), StartsWith(scheduler)) << result << " on " << target;
  }
}

TEST(Columns, AreJammedOnACpuUnlessTheirRowsAreOneStream) {
  EXPECT_THAT(choice_for("input x: f32[8, 96, 4096]", "max(x, 1)", "cpu"), HasSubstr("batch=8"));
  EXPECT_THAT(choice_for("input x: f32[2, 96, 64]", "max(x, 1)", "cpu"),
              AllOf(HasSubstr("inner_rows"), Not(HasSubstr("batch"))));
}

TEST(Elementwise, TakesSixteenBytesOfItsNarrowestTensor) {
  EXPECT_THAT(choice_for("input x: bf16[4096, 4096]", "x * 2"), HasSubstr("vector=8 "));
  EXPECT_THAT(choice_for("input x: f32[4096, 4096]", "x * 2"), HasSubstr("vector=4 "));
}

TEST(Elementwise, NarrowsAVectorThatGathersMuchAcrossRaggedRows) {
  const auto with_weights = [](const char* dtype) {
    return choice_for(formatted("input x: bf16[4096, 3071]\ninput a: {0}[3071]\ninput b: {0}[3071]", dtype),
                      "bf16(f32(x) * f32(a) + f32(b))");
  };
  EXPECT_THAT(with_weights("bf16"), HasSubstr("vector=4 row_axes=2"));
  EXPECT_THAT(with_weights("f32"), HasSubstr("vector=2 row_axes=2"));
}

TEST(Elementwise, UnrollsAWindowFurtherIfItsLoadsAreSingleElements) {
  const auto over_rows_of = [](int length) {
    return choice_for(formatted("input x: f32[8192, {}]\np = pad(x, [[0, 0], [2, 2]], 0)", length),
                      "p[:, :-4] + p[:, 1:-3] + p[:, 2:-2] + p[:, 3:-1] + p[:, 4:]");
  };
  EXPECT_THAT(over_rows_of(1501), HasSubstr("vectors_per_thread=4"));
  EXPECT_THAT(over_rows_of(1500), Not(HasSubstr("vectors_per_thread=4")));
}

TEST(Transpose, ReadsAcrossGroupsOfChannels) {
  EXPECT_THAT(
      choice_for("input x: bf16[999, 32, 6]\ninput scale: bf16[32, 1, 1]", "permute(x, [1, 2, 0]) * scale"),
      AllOf(StartsWith("transpose"), HasSubstr("read_vector=8"), HasSubstr("read_axes=2")));
}

TEST(Transpose, TakesResultsThatAreStoredInBothOrders) {
  const char* text = "input x: f32[512, 512]\na = x * 2\nb = transpose(a) + 1\noutput a, b";
  for (const char* target : {"sm_90", "cpu"}) {
    const std::vector<lower::Launch> launches = lowered(text, {}, target).launches;
    ASSERT_EQ(launches.size(), 1);
    EXPECT_EQ(launches.front().scheduler, "transpose");
  }
}

TEST(Rows, StayInRegistersThenInSharedMemoryThenInACluster) {
  EXPECT_THAT(choice_for("input x: bf16[4096, 1024]", "softmax(x)"),
              AllOf(HasSubstr("residence=registers"), Not(HasSubstr("cluster"))));
  EXPECT_THAT(choice_for("input x: bf16[4096, 131072]", "softmax(x)"),
              AllOf(HasSubstr("residence=shared"), HasSubstr("cluster=")));
  EXPECT_THAT(choice_for("input x: bf16[4096, 131072]", "softmax(x)", "sm_80"), Not(HasSubstr("cluster")));
}

TEST(Rows, CostlyPassesOverSharedMemoryAreUnrolledLess) {
  const char* input = "input x: bf16[4096, 131072]";
  EXPECT_THAT(choice_for(input, "softmax(x)"), HasSubstr("batch=8"));
  EXPECT_THAT(choice_for(input, "softmax(tanh(softmax(f32(x))))"),
              AllOf(HasSubstr("residence=shared"), ContainsRegex("batch=[24]")));
}

TEST(Rows, ARaggedOneIsShiftedIntoAlignment) {
  EXPECT_THAT(choice_for("input x: bf16[4096, 50257]", "softmax(x)"), HasSubstr("shifted_vector=8"));
}

TEST(Scans, PrefetchOnlyWhereTheirRowsCannotFillAGpu) {
  EXPECT_THAT(choice_for("input x: f32[1000, 8192]", "cumsum(x, 0)"), HasSubstr("prefetched_steps"));
  EXPECT_THAT(choice_for("input x: f32[1000, 131072]", "cumsum(x, 0)"), Not(HasSubstr("prefetched_steps")));
}

TEST(Scans, DoNotPrefetchWhatAllTheirRowsShare) {
  const auto prefetches = [](const char* weight) {
    const std::string text =
        formatted("input x: f32[1000, 8192]\ninput w: f32[{}]\ny = cumsum(x * w, 0)\noutput y", weight);
    return std::ranges::count(lowered(text).launches.front().kernel->instructions, ir::Opcode::Prefetch,
                              &ir::Instruction::opcode);
  };
  EXPECT_EQ(prefetches("1000, 1"), 1);
  EXPECT_EQ(prefetches("1000, 8192"), 2);
}

TEST(Indirect, PrivatizesOnlyAShortDestinationWithManyTerms) {
  const auto counting = [](int terms, int bins) {
    return choice_for(formatted("input i: i32[{}]", terms),
                      formatted("scatter(zeros([{}], i32), 0, i, 1, sum)", bins));
  };
  EXPECT_THAT(counting(4000000, 500), HasSubstr("private_elements=500"));
  EXPECT_THAT(counting(4000000, 500000), AllOf(StartsWith("indirect"), Not(HasSubstr("private"))));
  EXPECT_THAT(counting(20000, 5000), AllOf(StartsWith("indirect"), Not(HasSubstr("private"))));
}

}  // namespace
}  // namespace surefuse::test
