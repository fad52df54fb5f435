// Hand-written schedules: positions, refusals, and results.
#include <gmock/gmock.h>

#include "support/format.h"
#include "testing/devices.h"
#include "testing/errors.h"
#include "testing/lowering.h"
#include "testing/run_program.h"

namespace surefuse::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

const Dims kDims{{"M", 37}, {"N", 300}};

lower::TensorReport report_of(const std::string& text, const std::string& name) {
  for (const lower::TensorReport& tensor : lowered(text, kDims).tensors) {
    if (tensor.name == name) return tensor;
  }
  ADD_FAILURE() << "no report of " << name;
  return {};
}

std::string welford(const std::string& consumed, const std::string& commands) {
  return formatted(
      "input x: f32[M, N]\na = copy(x)\navg, m2, count = welford(a, axes=[1])\ny = copy({})\noutput y\n"
      "schedule {{\ny.split(0, 16)\n{}\n}}",
      consumed, commands);
}

std::string softmax(const std::string& commands) {
  return formatted(
      "input x: f32[M, N]\nm = max(x, axes=1, keepdims=true)\ne = exp(x - m)\n"
      "s = sum(e, axes=1, keepdims=true)\ny = e / s\noutput y\nschedule {{\n{}\n}}",
      commands);
}

TEST(Positions, TheResultsOfOneOperationStopTogetherBeforeAnUnrolledLoop) {
  for (const char* consumed : {"avg", "m2", "count"}) {
    for (const char* result : {"avg", "m2", "count"}) {
      const char* inline_all = "x.compute_at(y, -1, best_effort)";
      EXPECT_EQ(report_of(welford(consumed, formatted("y.parallelize(1, unroll); {}", inline_all)), result)
                    .compute_at,
                1);
      EXPECT_EQ(report_of(welford(consumed, inline_all), result).compute_at, 2);
    }
  }
}

TEST(Positions, TheLeastThatAnyResultAllowsHoldsForAll) {
  const char* text =
      "input x: f32[M, N]\ntop, at = max_with_index(x, axes=1)\ny = top + 1\nz = at + 1\noutput y, z\n"
      "schedule { y.split(0, 8); z.split(0, 8); z.split(1, 2); x.compute_at(y, -1, best_effort) }";
  EXPECT_EQ(report_of(text, "top").compute_at, 1);
  EXPECT_EQ(report_of(text, "at").compute_at, 1);
}

TEST(Positions, AProducerGoesInsideAReducedLoopAndTheResultDoesNot) {
  const std::string text = welford("m2", "x.compute_at(y, 0, most_inlined)");
  EXPECT_EQ(report_of(text, "a").compute_at, 3);
  EXPECT_THAT(report_of(text, "m2").loops, ElementsAre("M/16", "16", "reduce N"));
  EXPECT_EQ(report_of(softmax("x.compute_at(y, -1, best_effort)"), "s").compute_at, 1);
}

TEST(Positions, AValueThatOtherThreadsReadGoesToSharedMemory) {
  const char* text =
      "input x: f32[M, N]\na = exp(x)\ny = a + 1\noutput y\nschedule {\ny.split(1, 32)\na.split(1, 64)\n"
      "a.parallelize(2, thread)\ny.parallelize(2, thread)\ny.parallelize(0, block)\na.compute_at(y, 1)\n}";
  EXPECT_EQ(report_of(text, "a").memory, "shared");
}

TEST(Refusals, SayWhereAndWhy) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {welford("m2", "y.parallelize(1, unroll); x.compute_at(y, 2)"),
       "p.fuse:8:27: error: cannot compute 'avg' at position 2 of 'y': loop 1 is unrolled"},
      {softmax("x.compute_at(y, -1)"), "cannot compute 's' at position 2 of 'y': loop 1 is reduced"},
      {softmax("y.split(1, 4); y.parallelize(2, vectorize); e.compute_at(y, 3)"), "cannot compute"},
      {softmax("y.compute_at(x, 1)"), "'x' is not computed from it"},
      {softmax("x.compute_at(y, 3)"), "'y' has no position 3; its loops are [M, N]"},
      {softmax("y.split(2, 4)"), "cannot split 'y': it has no loop 2"},
      {softmax("y.split(0, 0)"), "the factor must be from 1"},
      {softmax("s.merge(0)"), "one of loops 0 and 1 is reduced"},
      {softmax("y.merge(1)"), "loop 1 is its last"},
      {softmax("y.reorder([0, 0])"), "must name each of its loops once"},
      {softmax("y.parallelize(1, vectorize)"), "at most 64 iterations"},
      {softmax("y.split(0, 4); y.parallelize(1, vectorize)"), "only its innermost loop can be a vector"},
      {softmax("y.parallelize(0, thread); y.parallelize(1, thread)"), "1024 threads"},
      {softmax("y.parallelize(0, block); y.split(0, 2)"), "loop 0 is already marked block"},
      {softmax("p = y.rfactor([1])"), "it is not a reduction"},
      {softmax("p = s.rfactor([0])"), "loop 0 is not reduced"},
      {softmax("s.parallelize(1, block)"), "'s' is reduced across blocks"}};
  for (const auto& each : cases)
    EXPECT_THAT(error_of([&] { lowered(each.first, kDims); }), HasSubstr(each.second));
}

using HandSchedules = OnEachDevice;
SUREFUSE_ON_EACH_DEVICE(HandSchedules);

TEST_P(HandSchedules, GiveTheRightResults) {
  const char* mean =
      "input x: f32[M, N]\ns = mean(x, axes=[0, 1])\noutput s\nschedule {\ns.merge(0); s.split(0, 4000); "
      "s.split(1, 100)\n"
      "p = s.rfactor([1]); s.parallelize(0, block); s.parallelize(1, thread)\n}";
  const char* scan =
      "input x: f32[M, N]\nt = transpose(x)\nc = cumsum(t, 1)\noutput c\n"
      "schedule { c.split(0, 8); c.reorder([0, 2, 1]); c.parallelize(2, vectorize) }";
  const std::vector<std::string> programs{
      softmax("y.split(1, 4); y.split(1, 64); y.parallelize(0, block); y.parallelize(2, thread); "
              "y.parallelize(3, vectorize)\n"
              "x.compute_at(y, 1); x.cache(registers)"),
      softmax("y.split(1, 96); y.parallelize(0, block); y.parallelize(1, cluster); y.parallelize(2, thread)\n"
              "x.compute_at(y, 1); e.cache(shared)"),
      softmax(
          "y.split(0, 5); y.reorder([0, 2, 1]); y.parallelize(2, unroll); x.compute_at(y, -1, best_effort)"),
      mean, scan};
  for (const std::string& text : programs)
    EXPECT_TRUE(verifies(shared_device(), text, {.dims = kDims})) << text;
}

TEST_P(HandSchedules, AReaderInOtherLoopsMeetsNothingUnwritten) {
  const char* text =
      "input x: f16[3, 257]\nt = cat([cumsum(x, 0), x], axis=0)\ny = mean(t, axes=[0])\noutput y\nschedule "
      "{\n"
      "t.split(-1, 2); t.parallelize(-1, unroll)\ny.split(1, 2); y.merge(1); y.split(-1, 4); "
      "y.parallelize(-1, vectorize)\n}";
  EXPECT_TRUE(verifies(shared_device(), text));
}

TEST_P(HandSchedules, AConditionThatHoldsForAWholeLoopMasksNoElement) {
  const char* text =
      "input x: f32[A, B, 4, 16]\nt = log1p(x)\nr = relu(t)\ny = softmax(r, axes=[3])\noutput y\nschedule {\n"
      "t.compute_at(r, 2, most_inlined); y.reorder([2, 0, 3, 1]); y.parallelize(2, thread)\n}";
  EXPECT_TRUE(verifies(shared_device(), text, {.dims = {{"A", 2}, {"B", 1}}}));
}

TEST_P(HandSchedules, PiecesOfADimensionOfOneMergeWithAnyLoop) {
  for (const char* merge : {"y.merge(0)", "y.merge(0); y.parallelize(1, thread)", "y.merge(2)",
                            "y.merge(2); y.parallelize(2, thread)"}) {
    const std::string text = formatted(
        "input x: f32[3, 1, 5]\ny = sum(x, axes=[0, 2])\noutput y\nschedule {{ y.split(1, 4); {} }}", merge);
    EXPECT_TRUE(verifies(shared_device(), text)) << merge;
  }
}

TEST_P(HandSchedules, DoNotDependOnAnInputBeingExpanded) {
  const RunSetup expanded{.input_layouts = {{"x", {.strides = {1, 0}}}}};
  for (const char* rest :
       {"y = x % 3\noutput y\nschedule { y.split(1, 5); y.parallelize(2, unroll); x.cache(shared); "
        "x.split(1, 3) }",
        "y = rms_norm(x)\noutput y\nschedule { y.split(1, 2); y.parallelize(2, block) }"}) {
    EXPECT_TRUE(verifies(shared_device(), formatted("input x: bf16[16, 32]\n{}", rest), expanded)) << rest;
  }
}

TEST_P(HandSchedules, GiveTheBitsOfTheCpuUnderPortableMath) {
  const char* head =
      "input x: f32[M, N]\ns = sum(x, axes=1)\nt = var(flip(s, 0) * transpose(x), axes=0)\noutput s, "
      "t\nschedule {\n";
  for (const char* commands : {"s.split(1, 4); s.split(1, 5); s.split(1, 5); s.parallelize(1, cluster); "
                               "s.parallelize(3, thread); s.parallelize(4, vectorize)",
                               "s.split(1, 7); s.parallelize(1, block); s.parallelize(2, thread)"}) {
    const std::string text = formatted("{}{}\n}}", head, commands);
    const RunSetup setup{.dims = kDims, .math = {.portable = true}};
    EXPECT_TRUE(run_program(shared_device(), text, setup).outputs ==
                run_program(backend::open_device("cpu"), text, setup).outputs)
        << commands;
  }
}

}  // namespace
}  // namespace surefuse::test
