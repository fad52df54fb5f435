// A reduction across a stack's parts makes no stack, and keeps its bits.
#include <gmock/gmock.h>

#include "support/format.h"
#include "testing/devices.h"
#include "testing/lowering.h"
#include "testing/run_program.h"

namespace surefuse::test {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

using Stacks = OnEachDevice;
SUREFUSE_ON_EACH_DEVICE(Stacks);

/// `s` has `count` parts along `axis`, and `w` a weight for each.
std::string stacked(const char* dtype, int count, int axis, const char* statements) {
  const char* shape = axis == 0 ? "{}, 6, 40" : axis == 1 ? "6, {}, 40" : "6, 40, {}";
  std::string text = formatted("input w: {}[{}{}]\n", dtype, count,
                               axis == 0   ? ", 1, 1"
                               : axis == 1 ? ", 1"
                                           : "");
  std::vector<std::string> parts(count);
  for (int i = 0; i < count; ++i) {
    parts[i] = formatted("x{}", i);
    text += formatted("input x{}: {}[{}]\n", i, dtype, formatted(fmt::runtime(shape), 1));
  }
  return text + formatted("s = cat([{}], {})\n{}", join(parts, ", "), axis, statements);
}

std::size_t launches_of(const std::string& text) { return lowered(text, {}, "sm_90").launches.size(); }

TEST(StackedParts, AreReducedInOneKernel) {
  EXPECT_EQ(launches_of(stacked("f32", 13, 0, "y = mean(s, 0)\noutput y")), 1);
  EXPECT_EQ(launches_of(stacked("bf16", 32, 2, "y = sum(f32(s) * w, 2)\noutput y")), 1);
  EXPECT_EQ(launches_of(stacked("f32", 13, 1, "y = sqrt(sum(s * s, 1))\noutput y")), 1);
}

TEST(StackedParts, StayStackedForAnotherUserOrAcrossAStep) {
  const auto planned = [](const char* statements) {
    const graph::Program program = text::parse(stacked("f32", 13, 0, statements));
    return plan::to_string(lower::plan_call(program, call_of(program), plan::find_target("sm_90"), {}));
  };
  EXPECT_THAT(planned("y = sum(s, 0)\noutput y"), Not(HasSubstr("cat")));
  EXPECT_THAT(planned("y = sum(s, 0)\noutput y, s"), HasSubstr("sum"));
  EXPECT_THAT(planned("opaque \"f\" writes x0\ny = sum(s, 0)\noutput y"), HasSubstr("sum"));
}

TEST_P(Stacks, GiveTheBitsOfAStoredOne) {
  for (const auto& [dtype, count, axis, result] : {std::tuple{"f32", 3, 0, "sum(s, 0)"},
                                                   {"f32", 13, 2, "sum(s * w, 2, true)"},
                                                   {"f32", 32, 1, "mean(exp(s) - w, 1)"},
                                                   {"bf16", 19, 0, "sum(s * s, 0)"},
                                                   {"f64", 17, 1, "prod(s, 1)"},
                                                   {"f32", 2, 0, "sum(-abs(s) * 0, 0)"},
                                                   {"f16", 9, 2, "max(s + w, 2)"},
                                                   {"f32", 5, 1, "sum(s, 2)"},
                                                   {"i8", 11, 1, "any(s > 120, 1)"}}) {
    const std::string text = stacked(dtype, count, axis, formatted("y = {}\noutput y", result).c_str());
    const ProgramRun stored = run_program(shared_device(), text + ", s");
    EXPECT_TRUE(run_program(shared_device(), text).outputs.front() == stored.outputs.front()) << result;
  }
}

}  // namespace
}  // namespace surefuse::test
