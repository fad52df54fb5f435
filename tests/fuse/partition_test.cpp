// How programs are cut into kernels, and how many kernels changing shapes need.
#include <gmock/gmock.h>

#include <set>
#include <sstream>

#include "support/format.h"
#include "testing/lowering.h"

namespace surefuse::test {
namespace {

using ::testing::HasSubstr;

TEST(Partition, EveryBenchmarkCaseTakesItsFewKernels) {
  const std::map<std::string, std::size_t> more_than_one{{"layer_norm_backward", 2},
                                                         {"relu_backward_bias_grad", 2},
                                                         {"global_norm", 2},
                                                         {"batch_norm_relu_nhwc", 3}};
  std::istringstream cases(read_file("benchmarks/workloads/cases.txt"));
  int count = 0;
  for (std::string line; std::getline(cases, line); ++count) {
    const std::string name = line.substr(line.rfind('/') + 1, line.find(".fuse") - line.rfind('/') - 1);
    Dims dims;
    std::istringstream bindings(line.substr(line.find(':') + 1));
    for (std::string each; std::getline(bindings, each, ',');)
      dims[each.substr(0, 1)] = std::stoll(each.substr(2));
    const std::size_t expected = more_than_one.contains(name) ? more_than_one.at(name) : 1;
    for (const char* target : {"sm_90", "sm_80", "cpu"}) {
      const lower::LoweredProgram program = lowered(workload(name), dims, target);
      EXPECT_EQ(program.launches.size(), expected) << line << " on " << target;
      EXPECT_LT(program.workspace_bytes, program.launches[0].bytes_moved / 10) << line << " on " << target;
    }
  }
  EXPECT_EQ(count, 41);
}

TEST(Partition, ViewsAndConcatenationsLeaveNoKernelOfTheirOwn) {
  EXPECT_EQ(lowered(example("rope"), {{"B", 2}, {"S", 5}, {"H", 3}}).launches.size(), 1);
}

TEST(Partition, ARotationJoinsTheNormBeforeIt) {
  const char* text =
      "input x: bf16[99, 128]\nn = rms_norm(x)\ny = n + cat([-n[:, 64:], n[:, :64]], 1)\noutput y";
  EXPECT_EQ(lowered(text).launches.size(), 1);
}

TEST(Partition, IndependentWorkOnTheSameDataSharesAKernel) {
  EXPECT_EQ(lowered("input x: f32[99, 64]\na = exp(x)\nb = max(x, axes=1)\nc = x + 1\noutput a, b, c")
                .launches.size(),
            1);
}

TEST(Partition, ACheapValueIsComputedAgainAndNotStored) {
  const lower::LoweredProgram program =
      lowered("input x: f32[64, 64]\nh = x * 2\ny = h + transpose(h)\noutput y");
  EXPECT_EQ(program.launches.size(), 1);
  EXPECT_TRUE(program.temporaries.empty());
}

TEST(Partition, EachCutHasItsReason) {
  const lower::LoweredProgram program =
      lowered("input x: f32[64, 64]\ns = sum(x, axes=1)\ny = s[::-1] * 2\noutput y");
  ASSERT_EQ(program.launches.size(), 2);
  EXPECT_EQ(program.launches[0].cut_reason, "");
  EXPECT_THAT(program.launches[1].cut_reason, HasSubstr("'y' does not read 's' element for element"));
}

TEST(Partition, IntermediatesReuseMemory) {
  std::string text = "input t0: f32[256, 256]\n";
  for (int i = 1; i <= 12; ++i) text += formatted("t{} = cumsum(flip(t{}, 0), {})\n", i, i - 1, i % 2);
  const lower::LoweredProgram program = lowered(text + "output t12");
  EXPECT_EQ(program.temporaries.size(), 11);
  EXPECT_EQ(program.workspace_bytes, 2 * 256 * 256 * 4);
}

std::size_t instructions_in(const lower::LoweredProgram& program) {
  std::size_t count = 0;
  for (const lower::Launch& launch : program.launches) count += launch.kernel->instructions.size();
  return count;
}

TEST(Partition, AValueReadAtTwoIndicesIsNotInlinedWithoutEnd) {
  for (const char* step : {"index_select(t{0}, 0, t{0})", "cat([t{0}, t{0}])", "cat([t{0}[1:], t{0}[:1]])"}) {
    std::string text = "input t0: i64[N]\n";
    for (int i = 0; i < 16; ++i) text += formatted("t{} = {}\n", i + 1, formatted(fmt::runtime(step), i));
    EXPECT_LT(instructions_in(lowered(text + "output t16", {{"N", 4}})), 5000) << step;
  }
}

TEST(Partition, ScalarsCountTowardsAKernelsParameters) {
  std::string text = "input t0: f64[8]\n";
  for (int i = 0; i < 600; ++i) text += formatted("scalar s{0}: f64\nt{1} = t{0} + s{0}\n", i, i + 1);
  for (const lower::Launch& launch : lowered(text + "output t600").launches)
    EXPECT_LT(launch.arguments.size(), 200);
}

/// The kernels of a softmax with every extent up to 5,000 on one axis. The quick run skips most long ones.
std::size_t softmax_kernels(const char* varied, Dims dims) {
  const graph::Program program = text::parse(example("softmax"));
  std::set<std::string> names;
  for (std::int64_t extent = 1; extent <= 5000; ++extent) {
    if (!runs_in_full() && extent > 140 && extent % 7 != 0 && extent % 256 != 0) continue;
    dims[varied] = extent;
    for (const lower::Launch& launch : lowered(program, dims).launches) names.insert(launch.kernel->name);
  }
  std::printf("every %s up to 5,000 takes %zu kernels\n", varied, names.size());
  return names.size();
}

TEST(ChangingShapes, RowCountsShareThreeKernels) { EXPECT_LE(softmax_kernels("M", {{"N", 4096}}), 3); }

TEST(ChangingShapes, RowLengthsShareSixtyKernels) { EXPECT_LE(softmax_kernels("N", {{"M", 1000}}), 60); }

}  // namespace
}  // namespace surefuse::test
