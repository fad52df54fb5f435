// GPUs with lower limits than the known targets'. A partition launches only small clusters, and must give the
// whole GPU's bits.
#include <gmock/gmock.h>

#include <bit>
#include <sstream>

#include "backend/sim/sim_device.h"
#include "support/format.h"
#include "testing/devices.h"
#include "testing/lowering.h"
#include "testing/run_program.h"

namespace surefuse::test {
namespace {

void expect_same_bits(const std::string& text, const RunSetup& setup = {}) {
  SCOPED_TRACE(text);
  plan::Target target = plan::find_target("sm_90");
  const ProgramRun whole = run_program(backend::open_sim_device(target), text, setup);
  const ir::Kernel& wanted = *whole.lowered.launches.front().kernel;
  ASSERT_GE(wanted.cluster, 4);
  target.partitioned = true;
  for (int blocks = std::bit_floor(wanted.cluster - 1U); blocks > 0; blocks /= 2) {
    target.max_cluster = blocks;
    const ProgramRun part = run_program(backend::open_sim_device(target), text, setup);
    const ir::Kernel& kernel = *part.lowered.launches.front().kernel;
    EXPECT_TRUE(part.outputs == whole.outputs) << blocks;
    EXPECT_LE(kernel.cluster, blocks);
    EXPECT_NE(kernel.name, wanted.name);
  }
}

TEST(SmallClusters, GiveTheSameBitsForRows) {
  SUREFUSE_NEEDS_NVRTC();
  expect_same_bits("input x: f32[2, 13000]\ny = softmax(x, axes=1)\noutput y");
  expect_same_bits("input x: f32[1, 70001]\ny = (x - mean(x)) * rsqrt(var(x))\noutput y");
}

TEST(SmallClusters, GiveTheSameBitsWhereTheOrderIsNotPlanned) {
  SUREFUSE_NEEDS_NVRTC();
  expect_same_bits(
      "input x: f32[5, 2, 8192]\ny = x - sum(x, axes=[0, 2], keepdims=true)\nv = var(x, axes=[0, 2])\noutput "
      "y, v");
}

TEST(SmallClusters, GiveTheSameBitsUnderAHandWrittenSchedule) {
  SUREFUSE_NEEDS_NVRTC();
  for (const char* loops :
       {"s.split(1, 4); s.split(1, 64); s.split(1, 7); s.parallelize(2, cluster); "
        "s.parallelize(3, thread); s.parallelize(4, vectorize)",
        "s.split(1, 500); s.split(2, 96); s.parallelize(1, cluster); s.parallelize(3, thread)"}) {
    for (const bool portable : {false, true}) {
      expect_same_bits(
          formatted("input x: f32[9, 4000]\ns = sum(x, axes=1)\noutput s\nschedule {{ {} }}", loops),
          {.math = {.portable = portable}});
    }
  }
}

TEST(SmallClusters, LeaveTheNamesOfOtherKernelsAlone) {
  const graph::Program program = text::parse("input x: f32[8, 512]\ny = softmax(x, axes=1)\noutput y");
  plan::Target target = plan::find_target("sm_90");
  target.partitioned = true;
  target.max_cluster = 2;
  EXPECT_EQ(
      lower::lower_program(program, runtime::default_call(program, {}), target, {}).launches[0].kernel->name,
      lowered(program, {}).launches[0].kernel->name);
}

TEST(UnknownGpu, EveryWorkloadFitsTheLeastSharedMemory) {
  std::istringstream cases(read_file("benchmarks/workloads/cases.txt"));
  for (std::string path, sizes; std::getline(cases, path, ':') && std::getline(cases, sizes);) {
    const graph::Program program = text::parse(read_file(path));
    std::vector<std::int64_t> symbols;
    symbols.reserve(program.symbols.size());
    for (const std::string& name : program.symbols)
      symbols.push_back(std::stoll(sizes.substr(sizes.find(name + "=") + name.size() + 1)));
    EXPECT_NO_THROW(lower::lower_program(program, runtime::default_call(program, symbols),
                                         plan::infer_target("sm_61"), {}))
        << path << sizes;
  }
}

}  // namespace
}  // namespace surefuse::test
