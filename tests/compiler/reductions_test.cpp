// Reductions and scans over any axes, in any layout: their kernels, their results and their bits.
#include <gmock/gmock.h>

#include <array>

#include "support/format.h"
#include "testing/devices.h"
#include "testing/lowering.h"
#include "testing/run_program.h"

namespace surefuse::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr const char* kGroupNorm =
    "input x: {}[N, C, H, W]\ninput w: f32[C, 1, 1]\ny = layer_norm(f32(x), w, axes=[1, 2, 3])\noutput y";

std::string group_norm(const char* dtype) { return formatted(fmt::runtime(kGroupNorm), dtype); }

constexpr std::array kPickedRows = {"n[:, 0]", "n[1:, ::-2]", "n[:, :, 2:5][3]",
                                    "index_select(index_select(n, 1, fmod(iota(9) + 4, 9)), 2, 6 - iota(7))"};

std::string picked_rows(const char* rows, const char* outputs) {
  return formatted(
      "input x: f32[5, 9, 7, N]\ninput w: f32[N]\ninput p: f32[9, 1, N]\ninput s: f32[5, 1, 7, 1]\n"
      "n = layer_norm(x + p, w) * s\ny = {}\noutput {}",
      rows, outputs);
}

std::vector<std::string> schedulers_of(const std::string& text, const Dims& dims = {},
                                       const char* target = "sm_90") {
  std::vector<std::string> names;
  for (const lower::Launch& launch : lowered(text, dims, target).launches) names.push_back(launch.scheduler);
  return names;
}

TEST(Schedulers, AGroupNormIsOneKernelWhileItsGroupsStayOnChipAndFillTheGpu) {
  EXPECT_THAT(schedulers_of(group_norm("bf16"), {{"N", 64}, {"C", 10}, {"H", 64}, {"W", 64}}),
              ElementsAre("nested_rows"));
  EXPECT_THAT(schedulers_of(group_norm("bf16"), {{"N", 2}, {"C", 10}, {"H", 64}, {"W", 64}}),
              ElementsAre("rows", "rows", "elementwise"));
}

TEST(Schedulers, ACpuTakesTheExponentialsOfRowsResultsInAKernelOfTheirOwn) {
  const auto schedulers = [](std::string_view result) {
    const std::string text = formatted("input x: f32[900, 12, 40]\ns = sum(x, 2)\ny = {}\noutput y", result);
    return schedulers_of(text, {}, "cpu");
  };
  EXPECT_THAT(schedulers("sum(s * s, 1)"), ElementsAre("nested_rows"));
  EXPECT_THAT(schedulers("sum(exp(s), 1)"), ElementsAre("rows", "rows"));
}

TEST(Schedulers, ANormOverChannelsReadsItsInputOnce) {
  const lower::LoweredProgram program =
      lowered("input x: f32[128, 96, 3136]\ny = layer_norm(x, axes=1)\noutput y");
  ASSERT_EQ(program.launches.size(), 1);
  EXPECT_THAT(program.launches[0].parameters, HasSubstr("residence="));
}

TEST(Schedulers, RowsArePickedBeforeTheyAreReduced) {
  for (const char* rows : kPickedRows) {
    const std::string text = picked_rows(rows, "y");
    EXPECT_THAT(schedulers_of(text, {{"N", 96}}), ElementsAre("rows")) << rows;
  }
}

TEST(Schedulers, ALongScanIsSharedOutOverBlocks) {
  for (const char* program :
       {"input x: f32[16000000]\ny = cumsum(x, 0)", "input x: i32[1000000, 4]\ny = cumsum(x, 0)"})
    EXPECT_GT(lowered(formatted("{}\noutput y", program)).launches.back().blocks, 1000) << program;
}

TEST(Schedulers, ColumnSumsLeaveAKernelThatHasNoRegistersForThem) {
  const char* text =
      "input x: bf16[4096, N]\nn = rms_norm(f32(x))\na = sum(n, 0)\nb = sum(n * n, 0)\nc = sum(abs(n), "
      "0)\noutput a, b, c";
  EXPECT_THAT(schedulers_of(text, {{"N", 4096}}), ElementsAre("persistent_rows", "columns"));
  EXPECT_THAT(schedulers_of(text, {{"N", 16384}}),
              ElementsAre("persistent_rows", "columns", "columns", "columns"));
}

TEST(Schedulers, OnACpuAResultInAnotherLayoutLeavesTheKernelOfItsNorm) {
  const char* text = "input x: bf16[32, 4096, 128]\ny = permute(layer_norm(x, axes=1), [0, 2, 1])\noutput y";
  EXPECT_THAT(schedulers_of(text, {}, "cpu"), ElementsAre("columns", "transpose"));
  EXPECT_THAT(schedulers_of(text), ElementsAre("columns"));
}

TEST(Schedulers, APersistentBlocksTurnsAreNotUnrolled) {
  const lower::LoweredProgram program = lowered(workload("layer_norm_backward"), {{"M", 4096}, {"N", 12288}});
  const ir::Kernel& kernel = *program.launches.front().kernel;
  for (const ir::Value value : kernel.body) EXPECT_LE(kernel[value].unroll, 1);
}

TEST(Schedulers, AFewRaggedRowsAreSplitOnAGpuWithoutClusters) {
  EXPECT_THAT(schedulers_of("input x: f16[8, N]\ny = sum(f32(x), 1)\noutput y", {{"N", 70001}}, "sm_80"),
              ElementsAre("rows", "rows"));
}

TEST(Schedulers, ACpuKeepsNoValueOfARowWhoseAxesHaveLooseBounds) {
  EXPECT_THAT(
      schedulers_of("input x: f32[17, 255, C]\ny = softmax(x, axes=[0, 2])\noutput y", {{"C", 2}}, "cpu"),
      ElementsAre("rows"));
}

constexpr const char* kInstanceVariance =
    "input x: bf16[N, P, 64]\ny = var(f32(reshape(permute(x, [0, 2, 1]), [N * 64, P])), 1)\noutput y";

TEST(Schedulers, ChannelsThatAreMergedWithTheBatchKeepTheirVectors) {
  EXPECT_THAT(lowered(kInstanceVariance, {{"N", 64}, {"P", 4096}}).launches[0].parameters,
              HasSubstr("vector="));
}

TEST(Schedulers, AClusterExchangesItsColumnsWithNoBarrier) {
  const lower::LoweredProgram program = lowered("input x: bf16[48, 3600, 192]\ny = var(f32(x), 1)\noutput y");
  EXPECT_TRUE(uses(program, ir::Opcode::StoreAsync));
  EXPECT_FALSE(uses(program, ir::Opcode::LoadRemote));
}

class Reductions : public OnEachDevice {
 protected:
  /// With `x` contiguous, and with these strides.
  void expect_right_and_equal(const std::string& text, const Dims& dims, std::vector<std::int64_t> strides) {
    runtime::Executable executable(text::parse(text), shared_device(), {});
    const ProgramRun dense = run_program(executable, {.dims = dims});
    EXPECT_TRUE(matches_reference(executable, dense)) << text;
    const RunSetup strided{.dims = dims, .input_layouts = {{"x", {.strides = std::move(strides)}}}};
    EXPECT_TRUE(run_program(executable, strided).outputs == dense.outputs) << text;
  }

  void expect_for_images(const std::string& text, std::int64_t n, std::int64_t c, std::int64_t h,
                         std::int64_t w) {
    SCOPED_TRACE(formatted("{} x {} x {} x {}", n, c, h, w));
    expect_right_and_equal(text, {{"N", n}, {"C", c}, {"H", h}, {"W", w}}, {h * w * c, 1, w * c, c});
  }
};
SUREFUSE_ON_EACH_DEVICE(Reductions);

TEST_P(Reductions, ChannelsThatAreMergedWithTheBatchVerify) {
  EXPECT_TRUE(verifies(shared_device(), kInstanceVariance, {.dims = {{"N", 3}, {"P", 2500}}}));
}

TEST_P(Reductions, AGroupNormHasTheSameBitsInBothLayouts) {
  expect_for_images(group_norm("f32"), 17, 40, 7, 7);
  expect_for_images(group_norm("bf16"), 18, 5, 40, 56);
  expect_for_images(group_norm("bf16"), 2, 70, 8, 8);
}

TEST_P(Reductions, AVectorMaySpanTheGroupsOfAChannelsLastImage) {
  const char* text = "input x: f32[N, G, C, P]\ny = layer_norm(x, axes=[2, 3])\noutput y";
  for (const std::int64_t channels : {2, 10}) {
    const std::int64_t pixel = 16 * channels;
    expect_right_and_equal(text, {{"N", 3}, {"G", 16}, {"C", channels}, {"P", 1100}},
                           {1100 * pixel, channels, 1, pixel});
  }
}

TEST_P(Reductions, NormsOverChannelsAndOverPixelsHaveTheSameBitsInBothLayouts) {
  const char* text = "input x: bf16[N, C, H, W]\ny = {}\noutput y";
  expect_for_images(formatted(fmt::runtime(text), "softmax(f32(x), axes=1)"), 2, 96, 12, 12);
  expect_for_images(formatted(fmt::runtime(text), "layer_norm(f32(x), axes=[2, 3])"), 2, 24, 72, 64);
  expect_for_images(formatted(fmt::runtime(text), "mean(f32(x), axes=[2, 3])"), 1, 16, 100, 90);
}

TEST_P(Reductions, PickedRowsHaveTheBitsThatTheyHaveAmongAllRows) {
  const RunSetup setup{.dims = {{"N", 24}}};
  for (const char* rows : kPickedRows) {
    EXPECT_TRUE(run_program(shared_device(), picked_rows(rows, "y"), setup).outputs[0] ==
                run_program(shared_device(), picked_rows(rows, "y, n"), setup).outputs[0])
        << rows;
  }
  EXPECT_TRUE(verifies(shared_device(), "input x: f32[2, 70000]\ny = layer_norm(x)[1:]\noutput y"));
}

TEST_P(Reductions, ScansInSegmentsHaveTheSameBitsInBothLayouts) {
  const char* along = "input x: f32[M, N]\ny = cumsum(x * 2, 1) - x\noutput y";
  for (const std::int64_t length : {34816, 40001})
    expect_right_and_equal(along, {{"M", 2}, {"N", length}}, {1, 2});
  for (const char* dtype : {"f64", "i32"}) {
    const std::string down = formatted("input x: {}[M, N]\ny = cumsum(x, 0)\noutput y", dtype);
    expect_right_and_equal(down, {{"M", 2560}, {"N", 6}}, {1, 2560});
    expect_right_and_equal(down, {{"M", 70001}, {"N", 2}}, {1, 70001});
  }
}

TEST_P(Reductions, ALongCumulativeSumLooksBackOverRunsOfSegments) {
  // 32 segments make a run, and f64 has the shortest.
  for (const std::int64_t length : {32 * 2048, 65 * 2048 + 1}) {
    expect_right_and_equal("input x: f64[M, N]\ny = cumsum(x, 1)\noutput y", {{"M", 2}, {"N", length}},
                           {1, 2});
  }
  for (const char* text :
       {"input x: f32[3, 40004]\ny = cumsum(x, 1)\noutput y",
        "input x: bf16[2, 50257]\ny = cumsum(x, 1)\noutput y",
        "input x: f16[2, 40000]\np = softmax(x)\ny = where(cumsum(p, 1) - p > 0.5, 0, p)\noutput p, y",
        "input x: f32[200, 180]\ny = cumsum(reshape(transpose(x), [36000]), 0)\noutput y",
        "input x: f32[2, 33000]\ninput z: f32[2, 33000]\na = cumsum(x, 1)\nb = cumsum(z, 1)\noutput a, b"})
    EXPECT_TRUE(verifies(shared_device(), text)) << text;
}

TEST_P(Reductions, ACumulativeSumStartsFromPositiveZeroAtAnyLength) {
  for (const std::int64_t length : {32768, 32769}) {
    const auto outputs = [&](const char* result) {
      const std::string text = formatted("input x: f32[N]\ny = {}\noutput y", result);
      return run_program(shared_device(), text, {.dims = {{"N", length}}}).outputs;
    };
    EXPECT_TRUE(outputs("cumsum(-(abs(x) * 0), 0)") == outputs("abs(x) * 0")) << length;
  }
}

TEST_P(Reductions, ALongScanGivesTheBitsOfTheCpuUnderPortableMath) {
  const char* text = "input x: f64[3, 3000]\ny = cumsum(x, 1)\noutput y";
  const RunSetup setup{.math = {.portable = true}};
  EXPECT_TRUE(run_program(shared_device(), text, setup).outputs ==
              run_program(backend::open_device("cpu"), text, setup).outputs);
}

TEST_P(Reductions, EachCostlyPartOfAConcatenationIsReducedInAKernelOfItsOwn) {
  const char* text =
      "input a: f32[M, 3, K]\ninput b: f32[M, 3, 40]\n"
      "y = cat([sin(a) / cos(a), pow(abs(b), b)], 2)\ns = {}\noutput y, s";
  for (const char* reduction : {"sum(y, axes=[0, 1])", "var(y, axes=[0])", "cumsum(y, 1)"}) {
    const std::string program = formatted(fmt::runtime(text), reduction);
    for (const char* target : {"sm_90", "cpu"}) {
      for (const lower::Launch& launch : lowered(program, {{"M", 99999}, {"K", 24}}, target).launches) {
        const auto computes = [&](graph::Op op) {
          return std::ranges::count(launch.kernel->instructions, op, &ir::Instruction::op) > 0;
        };
        EXPECT_FALSE(computes(graph::Op::Sin) && computes(graph::Op::Pow)) << reduction << " on " << target;
      }
    }
    for (const std::int64_t width : {1, 24})
      EXPECT_TRUE(verifies(shared_device(), program, {.dims = {{"M", 1500}, {"K", width}}})) << reduction;
  }
}

TEST_P(Reductions, ASoftmaxTooLongForAClusterVerifies) {
  EXPECT_TRUE(verifies(shared_device(), "input x: bf16[1, 530008]\ny = softmax(x)\noutput y"));
}

}  // namespace
}  // namespace surefuse::test
