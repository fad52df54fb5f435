#include "runtime/executable.h"

#include <gmock/gmock.h>

#include <thread>

#include "runtime/plan_table.h"
#include "support/files.h"
#include "testing/devices.h"
#include "testing/environment.h"
#include "testing/errors.h"
#include "testing/run_program.h"
#include "text/parse.h"
#include "text/print.h"

namespace surefuse::runtime {
namespace {

using test::error_of;
using test::ScopedVariable;
using test::verifies;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::MatchesRegex;

constexpr const char* kAffine = "input x: f32[M, N]\nscalar a: f32\ny = x * a + 1\noutput y";
/// When `y` overwrites `x`, a temporary must come between them.
constexpr const char* kTranspose = "input x: f32[N, N]\ny = permute(x, [1, 0]) + 1\noutput y";

test::RunSetup shape(std::int64_t rows, std::int64_t columns) { return {{{"M", rows}, {"N", columns}}}; }

class Running : public test::OnEachDevice {
 protected:
  Executable make(const char* source) const { return {text::parse(source), shared_device(), {}}; }
};
SUREFUSE_ON_EACH_DEVICE(Running);

TEST_P(Running, AKnownShapeMakesNoPlanAndTakesNewValues) {
  Executable executable = make(kAffine);
  test::RunSetup setup = shape(3, 5);
  for (setup.random.seed = 0; setup.random.seed < 3; ++setup.random.seed)
    EXPECT_TRUE(verifies(executable, setup));
  EXPECT_EQ(executable.statistics().plans, 1);
  EXPECT_EQ(executable.statistics().kernels_compiled, 1);
}

TEST_P(Running, ANewShapeOfAKnownClassCompilesNothing) {
  Executable executable = make(kAffine);
  EXPECT_TRUE(verifies(executable, shape(100, 64)));
  EXPECT_TRUE(verifies(executable, shape(102, 64)));
  EXPECT_EQ(executable.statistics().plans, 2);
  EXPECT_EQ(executable.statistics().kernels_compiled, 1);
}

TEST_P(Running, TakesStridedAndMisalignedTensorsAfterContiguousOnes) {
  Executable executable = make(kAffine);
  test::RunSetup setup = shape(4, 16);
  EXPECT_TRUE(verifies(executable, setup));
  setup.input_layouts["x"].misalignment = 1;
  EXPECT_TRUE(verifies(executable, setup));
  setup.input_layouts["x"].strides = {0, -2};
  setup.output_layouts["y"].strides = {-1, 5};
  EXPECT_TRUE(verifies(executable, setup));
}

TEST_P(Running, AnOutputMayOverwriteItsInput) {
  Executable executable = make(kTranspose);
  EXPECT_TRUE(verifies(executable, {.dims = {{"N", 40}}}));
  EXPECT_TRUE(verifies(executable, {.dims = {{"N", 40}}, .in_place = {{"y", "x"}}}));
}

TEST_P(Running, PassesScalarsOfEveryWidth) {
  EXPECT_TRUE(verifies(shared_device(), R"(
scalar a: bool
scalar b: f64
scalar c: i8
scalar d: bf16
scalar e: i64
scalar f: i16
y = f64(a) + b + f64(c) + f64(d) + f64(e) + f64(f)
output y)"));
}

TEST_P(Running, EmptyTensorsCompileNothing) {
  Executable executable = make(kAffine);
  EXPECT_TRUE(verifies(executable, shape(0, 5)));
  EXPECT_EQ(executable.statistics().kernels_compiled, 0);
}

TEST_P(Running, ManyThreadsShareOneCompilation) {
  Executable executable = make(kAffine);
  std::vector<std::thread> threads(6);
  for (std::size_t i = 0; i < threads.size(); ++i) {
    threads[i] = std::thread([&executable, i] {
      for (int call = 0; call < 5; ++call) EXPECT_TRUE(verifies(executable, shape(100 + 2 * (i % 3), 64)));
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(executable.statistics().kernels_compiled, 1);
}

TEST_P(Running, ProgramsThatShareAStoreShareKernels) {
  const auto store = std::make_shared<KernelStore>(shared_device());
  for (const int compiled : {1, 0}) {
    Executable executable(text::parse(kAffine), store, {});
    EXPECT_TRUE(verifies(executable, shape(2, 2)));
    EXPECT_EQ(executable.statistics().kernels_compiled, compiled);
  }
}

TEST_P(Running, RecordsEachKernelAndProgram) {
  const TemporaryFolder folder;
  const ScopedVariable kernels("SUREFUSE_KERNEL_DIR", folder / "new/kernels");
  const ScopedVariable programs("SUREFUSE_PROGRAM_DIR", folder / "new/programs");
  Executable executable(text::parse(kAffine, "../my affine.fuse"), shared_device(), {});
  const std::string name = test::run_program(executable, shape(2, 2)).lowered.launches[0].kernel->name;

  EXPECT_THAT(read_file(folder / ("new/kernels/" + name + (on_gpu_target() ? ".cu" : ".cpp"))),
              HasSubstr(name));
  const std::vector<std::string> saved = list_folder(folder / "new/programs");
  ASSERT_THAT(saved, ElementsAre(MatchesRegex("myaffine_[0-9a-f]{16}\\.fuse")));
  EXPECT_EQ(read_file(folder / ("new/programs/" + saved[0])), text::print(executable.program()));
}

using RunningOnCpu = Running;
SUREFUSE_ON_DEVICES(RunningOnCpu, std::vector<std::string>{"cpu"});

TEST_P(RunningOnCpu, TriesAgainAfterTheCompilerFailed) {
  Executable executable = make(kAffine);
  {
    const ScopedVariable missing("SUREFUSE_CXX", "no-such-compiler");
    const ScopedVariable off("SUREFUSE_CACHE", "off");
    EXPECT_THAT(error_of([&] { test::run_program(executable, shape(2, 2)); }), HasSubstr("no-such-compiler"));
  }
  EXPECT_TRUE(verifies(executable, shape(2, 2)));
}

TEST_P(RunningOnCpu, UsesTheCallersWorkspaceIfItFits) {
  Executable executable = make(kTranspose);
  std::vector<float> x{1, 2, 3, 4};
  const Buffer both(x.data(), DType::F32, {2, 2});
  const std::size_t needed =
      executable.lower(describe_call(executable.program(), {both}, {both})).workspace_bytes;
  ASSERT_GT(needed, 0);
  const backend::Memory memory(device(), needed + 1);
  const auto run_with = [&](std::byte* data, std::size_t bytes) {
    return error_of([&] { executable.run({both}, {both}, {.workspace = std::span(data, bytes)}); });
  };
  EXPECT_THAT(run_with(memory.data(), needed - 1), HasSubstr("the call needs"));
  EXPECT_THAT(run_with(memory.data() + 1, needed), HasSubstr("multiple of 256"));
  std::fill_n(memory.data(), needed, std::byte{0});
  run_with(memory.data(), needed);
  EXPECT_THAT(x, ElementsAre(2, 4, 3, 5));
  EXPECT_NE(*reinterpret_cast<float*>(memory.data()), 0);
}

TEST(PlanTable, DropsTheOldestPlanWhenItIsFull) {
  const graph::Program program;
  const auto plan = std::make_shared<const LaunchPlan>(program, fuse::Call{}, lower::LoweredProgram{},
                                                       KernelStore::Loaded{});
  PlanTable table;
  for (std::size_t i = 0; i <= PlanTable::kCapacity; ++i) table.add(std::to_string(i), plan);
  EXPECT_EQ(table.find("0"), nullptr);
  EXPECT_EQ(table.find("1"), plan);
  EXPECT_EQ(plan.use_count(), PlanTable::kCapacity + 1);
}

}  // namespace
}  // namespace surefuse::runtime
