// Concatenations that are cut into pieces, and launches that are merged.
#include <gmock/gmock.h>

#include "support/format.h"
#include "testing/devices.h"
#include "testing/lowering.h"
#include "testing/run_program.h"

namespace surefuse::test {
namespace {

using ManyTensors = OnEachDevice;
SUREFUSE_ON_EACH_DEVICE(ManyTensors);

/// The pattern for each number, which it takes as {0}.
std::string each(int count, std::string_view pattern, std::string_view separator = "\n") {
  std::vector<std::string> items(count, std::string(pattern));
  for (int i = 0; i < count; ++i) {
    for (auto at = items[i].find("{0}"); at != std::string::npos; at = items[i].find("{0}"))
      items[i].replace(at, 3, std::to_string(i));
  }
  return join(items, separator);
}

std::string concatenation(int count, std::string_view shape, std::string_view result) {
  return formatted("{}\nparts = [{}]\n{}\noutput y", each(count, formatted("input x{{0}}: f32[{}]", shape)),
                   each(count, "x{0}", ", "), result);
}

/// Scales each tensor by the norm of all, and writes the results over the tensors' momenta.
std::string clipping(int count) {
  return formatted("{}\n_999 = rsqrt(sum(stack([{}])))\n{}\noutput {}",
                   each(count, "input _1{0}0: f32[700 + 8 * {0}]\ninput _1{0}1: f32[700 + 8 * {0}]"),
                   each(count, "sum(square(_1{0}0))", ", "), each(count, "_1{0}2 = _1{0}1 + _1{0}0 * _999"),
                   each(count, "_1{0}2", ", "));
}

TEST_P(ManyTensors, ConcatenationsVerify) {
  const RunSetup sizes{.dims = {{"M", 3}}};
  for (const char* result : {"y = cat(parts, 1)", "y = stack(parts) * 2", "y = stack(parts, -1)",
                             "y = softmax(cat(parts, 1))", "y = cat(parts, 0)[4:-5:2]"})
    EXPECT_TRUE(verifies(shared_device(), concatenation(11, "M, 24", result), sizes)) << result;
  EXPECT_TRUE(verifies(shared_device(), concatenation(10, "M, 9 + {0}", "y = cat(parts, 1)"), sizes));
  EXPECT_TRUE(verifies(shared_device(), concatenation(10, "70, 16 + 4 * {0}", "y = cat(parts, 1)")));
  EXPECT_TRUE(verifies(shared_device(), concatenation(300, "", "y = stack(parts)")));
}

TEST_P(ManyTensors, PiecesAtSymbolicOffsetsVerifyAtAnyAlignment) {
  for (const char* result :
       {"y = cat(parts, 1)", "y = stack(parts)[:, ::-1] * 2", "y = cat(parts, 1)[:, 3:]"}) {
    for (const int width : {24, 10, 7}) {
      const RunSetup sizes{.dims = {{"M", 3}, {"N", width}}};
      EXPECT_TRUE(verifies(shared_device(), concatenation(10, "M, N", result), sizes)) << result << width;
    }
  }
}

TEST_P(ManyTensors, ClippingVerifiesInPlace) {
  RunSetup setup;
  for (int i = 0; i < 11; ++i) setup.in_place[formatted("_1{}2", i)] = formatted("_1{}1", i);
  EXPECT_TRUE(verifies(shared_device(), clipping(11), setup));
}

TEST_P(ManyTensors, LaunchesThatDependOnEachOtherStayInOrder) {
  std::string text = "input _0: f32[64, 64]\n";
  for (int i = 0; i < 5; ++i) text += formatted("_{} = transpose(_{} + 1)[::-1]\n", i + 1, i);
  EXPECT_TRUE(verifies(shared_device(), text + "output _1, _2, _3, _4, _5"));
}

TEST(MergedLaunches, TheirNumberDoesNotGrowWithTheTensors) {
  EXPECT_EQ(lowered(concatenation(64, "M, 256", "y = cat(parts, 1)"), {{"M", 4096}}).launches.size(), 1);
  const std::string uneven = concatenation(40, "4096, 32 + 16 * {0}", "y = cat(parts, 1)");
  EXPECT_LE(lowered(uneven).launches.size(), 2);
  EXPECT_LE(lowered(clipping(40)).launches.size(), 6);
}

TEST(MergedLaunches, TakePiecesWhoseSizesAreSymbols) {
  for (const char* result : {"y = cat(parts, 0)", "y = cat(parts, 1)", "y = stack(parts, 1)"})
    EXPECT_EQ(lowered(concatenation(64, "M, N", result), {{"M", 4096}, {"N", 256}}).launches.size(), 1);
  Dims lengths;
  for (int i = 0; i < 20; ++i) lengths[formatted("N{}", i)] = 1000 + 7 * i;
  const std::string ragged = formatted("{}\n_99 = cat([{}], 0)\noutput _99",
                                       each(20, "input _{0}: f32[N{0}, 64]"), each(20, "_{0}", ", "));
  EXPECT_EQ(lowered(ragged, lengths).launches.size(), 1);
}

TEST(MergedLaunches, OnACpuAreThoseTooSmallToShareAmongThreads) {
  const std::string text = concatenation(64, "M, 256", "y = cat(parts, 1)");
  EXPECT_EQ(lowered(text, {{"M", 64}}, "cpu").launches.size(), 1);
  EXPECT_EQ(lowered(text, {{"M", 4096}}, "cpu").launches.size(), 64);
  EXPECT_TRUE(verifies(backend::open_device("cpu"), text, {.dims = {{"M", 37}}}));
}

TEST(MergedLaunches, DoNotSignalTheNextKernelFromEachOfTheirBlocks) {
  const lower::LoweredProgram merged = lowered(concatenation(64, "4096, 256", "y = cat(parts, 1)"));
  EXPECT_THAT(ir::to_string(*merged.launches.at(0).kernel),
              ::testing::AllOf(::testing::HasSubstr("await_dependencies"),
                               ::testing::Not(::testing::HasSubstr("launch_dependents"))));
}

constexpr const char* kBordered =
    "input x: f32[M, N]\ninput t: f32[N, M]\ninput c: f32[M, 1]\ny = {}\noutput y";

TEST(Pieces, ThinPartsOfARowAreTheBorderOfTheLongOneOnACpu) {
  for (const char* result : {"cat([c, x, -c], 1)", "cat([x, expand(c, [M, 3]) + f32(iota(3))], 1) * c",
                             "bf16(cat([c, exp(x[:, :-1])], 1) + x)"}) {
    const std::string text = formatted(kBordered, result);
    for (const Dims& dims : {Dims{{"M", 61}, {"N", 2048}}, Dims{{"M", 6001}, {"N", 35}}}) {
      const std::vector<lower::Launch> launches = lowered(text, dims, "cpu").launches;
      ASSERT_EQ(launches.size(), 1) << result;
      EXPECT_THAT(ir::to_string(*launches.front().kernel), ::testing::Not(::testing::HasSubstr("where")))
          << result;
      EXPECT_TRUE(verifies(backend::open_device("cpu"), text, {.dims = dims})) << result;
    }
  }
}

TEST(Pieces, ThinPartsVerifyBesideRowsThatAreLongOrTransposedOrUpdated) {
  const auto cpu = backend::open_device("cpu");
  for (const char* result :
       {"cat([c, sin(x)], 1)", "cat([c, sin(transpose(t))], 1)", "transpose(cat([c, sin(x)], 1))",
        "cat([c[:2, 0], sin(x[0])], 0)", "cat([c[:2, 0], reshape(x, [M * N])], 0)"}) {
    for (const int length : {513, 2049})
      EXPECT_TRUE(verifies(cpu, formatted(kBordered, result), {.dims = {{"M", 200}, {"N", length}}}))
          << result;
  }
  EXPECT_TRUE(verifies(cpu, formatted(kBordered, "cat([c, x[:, 1:] * 2], 1)"),
                       {.dims = {{"M", 200}, {"N", 513}}, .in_place = {{"y", "x"}}}));
}

constexpr const char* kTwinned = "input x: f32[M, N]\ninput c: f32[M, 1]\nh = x * c\ny = {}\noutput y";

TEST(Pieces, PartsOfOneLengthComputeWhatTheyShareOnce) {
  for (const char* result :
       {"cat([sin(h), cos(h)], 1)", "stack([h, sin(h), exp(h)], 1)", "cat([-h, sin(h)], 0)"}) {
    for (const char* target : {"cpu", "sm_90"}) {
      const std::vector<fuse::Group> groups =
          fused(formatted(kTwinned, result), {{"M", 8192}, {"N", 1024}}, target);
      ASSERT_EQ(groups.size(), 1) << result << target;
      EXPECT_EQ(std::ranges::count(groups.front().nodes, graph::Op::Mul, &fuse::Node::op), 1)
          << result << target;
    }
  }
}

TEST_P(ManyTensors, PartsOfOneLengthVerify) {
  for (const char* result :
       {"cat([sin(h), cos(h)], 1)", "stack([h, sin(h), exp(h)], 1) + f32(iota(N))",
        "cat([-h, sin(h)], 0) * cat([c, -c], 0)", "bf16(cat([h[:, ::-1], sin(x)], 1))"}) {
    for (const int length : {512, 517}) {
      const RunSetup sizes{.dims = {{"M", 2048}, {"N", length}}};
      EXPECT_TRUE(verifies(shared_device(), formatted(kTwinned, result), sizes)) << result;
    }
  }
}

TEST(Pieces, ACostlyPartIsComputedOnlyForItsOwnElements) {
  const auto launches = [](std::string_view result, std::int64_t rows) {
    return lowered(formatted("input a: f32[M, 1024]\ninput b: f32[M, 1024]\ny = {}\noutput y", result),
                   {{"M", rows}})
        .launches.size();
  };
  EXPECT_EQ(launches("cat([sin(cos(a)), b[:, 8:]], 1)", 8192), 2);
  EXPECT_EQ(launches("cat([sin(cos(a)), b[:, 8:]], 1)", 8), 1);
  EXPECT_EQ(launches("cat([a, b], 1)", 8192), 1);
  EXPECT_EQ(launches("stack([sin(cos(a)), b], -1)", 8192), 1);
}

}  // namespace
}  // namespace surefuse::test
