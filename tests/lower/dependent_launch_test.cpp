// Which kernels may start before the one ahead of them has ended, and what they do before they wait.
#include <gmock/gmock.h>

#include "backend/compiler.h"
#include "emit/emit.h"
#include "support/format.h"
#include "testing/devices.h"
#include "testing/lowering.h"

namespace surefuse::test {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr const char* kSum = "input x: f32[2000000]\ny = sum(x)\noutput y";

std::string norm_of(int rows, int length) {
  return formatted("input x: bf16[{0}, {1}]\ninput w: bf16[{1}]\ny = layer_norm(x, w, w)\noutput y", rows,
                   length);
}

ir::Kernel kernel_of(const std::string& text, int launch = 0, const char* target = "sm_90") {
  return *lowered(text, {}, target).launches.at(launch).kernel;
}

TEST(DependentLaunches, TheSecondKernelOfASplitReductionIsOne) {
  ASSERT_EQ(lowered(kSum, {}, "sm_90").launches.size(), 2);
  EXPECT_THAT(ir::to_string(kernel_of(kSum)), ContainsRegex("launch_dependents.*store @partial_sum"));
  EXPECT_THAT(ir::to_string(kernel_of(kSum, 1)), ContainsRegex("await_dependencies.*load @partial_sum"));
  for (const int launch : {0, 1})
    EXPECT_THAT(ir::to_string(kernel_of(kSum, launch, "sm_80")), Not(HasSubstr("depend")));
}

TEST(DependentLaunches, ABriefKernelAwaitsTheCallerBeforeAnythingElse) {
  for (const std::string& text :
       {norm_of(1001, 768), std::string("input x: f32[999]\ny = x + 1\noutput y")}) {
    const ir::Kernel kernel = kernel_of(text);
    EXPECT_TRUE(kernel.awaits_caller) << text;
    const std::string printed = ir::to_string(kernel);
    const std::size_t wait = printed.find("await_dependencies");
    ASSERT_NE(wait, std::string::npos) << text;
    EXPECT_THAT(printed.substr(0, wait),
                AllOf(Not(HasSubstr("load @")), Not(HasSubstr("launch_dependents"))));
    EXPECT_THAT(printed.substr(wait), HasSubstr("launch_dependents"));
  }
}

TEST(DependentLaunches, ALongKernelOfInputsAloneIsNone) {
  const ir::Kernel kernel = kernel_of(norm_of(32768, 4096));
  EXPECT_FALSE(kernel.is_dependent_launch);
  EXPECT_THAT(ir::to_string(kernel), Not(HasSubstr("depend")));
}

TEST(DependentLaunches, NorIsOneThatGathersItsInputs) {
  const std::string inputs = "input x: bf16[64, 384, 196]\ninput g: bf16[64, 196, 384]\n";
  EXPECT_FALSE(kernel_of(inputs + "y = softmax(permute(x, [0, 2, 1]) + g)\noutput y").is_dependent_launch);
  EXPECT_TRUE(kernel_of(inputs + "y = softmax(g)\noutput y").is_dependent_launch);
}

TEST(DependentLaunches, ReadNothingAwaitedAsConstant) {
  SUREFUSE_NEEDS_NVRTC();
  const plan::Target target = plan::find_target("sm_90");
  const auto ptx_of = [&](const ir::Kernel& kernel) {
    return backend::open_compiler(target)
        ->compile(kernel.name, emit::source(kernel, target), backend::Format::Ptx)
        .code;
  };
  for (const ir::Kernel& kernel : {kernel_of(norm_of(1001, 768)), kernel_of(norm_of(64, 333)),
                                   kernel_of(kSum, 1), kernel_of("input x: f32[1024]\ny = copy(x)\noutput y"),
                                   kernel_of("input x: f32[99, 64]\ninput i: i64[1024]\ny = x[i]\noutput y"),
                                   kernel_of("input x: f32[64, 64]\ny = cumsum(x, 0)[:32]\noutput y", 1)}) {
    const std::string ptx = ptx_of(kernel);
    EXPECT_LT(ptx.find("griddepcontrol.wait"), ptx.find("ld.global")) << kernel.name;
    EXPECT_THAT(ptx, AllOf(HasSubstr("ld.global"), Not(HasSubstr("ld.global.nc")))) << kernel.name;
  }
  const char* beside_input = "input x: f32[4096, 4096]\ny = x / sum(x)\noutput y";
  EXPECT_THAT(ptx_of(kernel_of(beside_input, 2)),
              AllOf(HasSubstr("griddepcontrol.wait"), HasSubstr("ld.global.nc")));
}

// The simulator runs blocks in turn, so it would not notice a board that was never cleared.
TEST(DependentLaunches, AScanAwaitsTheClearingOfItsBoardOnlyAfterItsLoads) {
  const lower::LoweredProgram program = lowered("input x: f32[3, 4000000]\ny = cumsum(x, 1)\noutput y");
  ASSERT_EQ(program.launches.size(), 2);
  const lower::Launch& clearing = program.launches[0];
  const lower::Launch& scan = program.launches[1];
  EXPECT_EQ(clearing.arguments.front().storage(), scan.arguments[2].storage());
  EXPECT_THAT(program.temporaries.at(0).shape, ::testing::ElementsAre(scan.blocks * 16));
  const plan::Target target = plan::find_target("sm_90");
  EXPECT_THAT(emit::source(*clearing.kernel, target), HasSubstr("(-1LL)"));
  EXPECT_THAT(emit::source(*scan.kernel, target),
              ::testing::ContainsRegex("await_copies\\(\\);.*await_dependencies\\(\\);\n  scan_segment<"));
}

}  // namespace
}  // namespace surefuse::test
