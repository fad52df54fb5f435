// Programs with opaque steps: what is computed in which gap, which kernels are shared, and when memory is
// held.
#include <gmock/gmock.h>

#include <set>

#include "runtime/tape.h"
#include "support/format.h"
#include "testing/errors.h"
#include "testing/lowering.h"
#include "text/print.h"

namespace surefuse::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Kind = runtime::Action::Kind;

std::vector<int> gaps_of(const lower::LoweredProgram& program) {
  std::vector<int> gaps;
  gaps.reserve(program.launches.size());
  for (const lower::Launch& launch : program.launches) gaps.push_back(launch.gap);
  return gaps;
}

/// Each layer norms a residual stream for a product, and adds what that gives.
std::string layers(int count) {
  std::string text = "input _0: bf16[M, 256]\n";
  for (int i = 1; i <= count; ++i) {
    text += formatted("input _{0}1: bf16[256]\n_{0}2 = rms_norm({1}, _{0}1)\n", i,
                      i == 1 ? "_0" : formatted("${}", i - 1));
    text += formatted("opaque \"mm\" reads _{0}2 gives _{0}3: bf16[M, 256]\n", i);
    text += formatted("${0} = _{0}3 + {1}\noutput _{0}2\n", i, i == 1 ? "_0" : formatted("${}", i - 1));
  }
  return text + formatted("_9999 = rms_norm(${})\noutput _9999", count);
}

TEST(Steps, PrintAsTheyAreRead) {
  const std::string printed = text::print(text::parse(R"(
input x: f32[N]
a = copy(x * 2)
opaque "first" reads x writes a gives b: f32[N], c: i64[]
opaque "second"
y = b + c
opaque "last" reads y
output a, y)",
                                                      "p.fuse"));
  EXPECT_THAT(
      printed,
      HasSubstr("opaque \"first\" reads x, a writes a gives b: f32[N], c: i64[]\nopaque \"second\"\n"));
  EXPECT_EQ(text::print(text::parse(printed, "p.fuse")), printed);
}

TEST(Steps, RefuseWhatTheyCouldNotFind) {
  const auto error_in = [](const char* rest) {
    return error_of([&] { text::parse(std::string("input x: f32[4]\n") + rest, "p.fuse"); });
  };
  EXPECT_THAT(error_in("a = x + 1\nopaque \"f\" reads a\noutput x"),
              HasSubstr("must be an input, an output"));
  EXPECT_THAT(error_in("opaque \"f\" writes x\ny = x + 1\noutput y"),
              HasSubstr("after the step \"f\" has overwritten it"));
  EXPECT_THAT(error_in("a = x + 1\nopaque \"f\" writes a\noutput a"), HasSubstr("only an input, a copy"));
}

TEST(Steps, ACheapValueWaitsForItsUser) {
  const lower::LoweredProgram program = lowered(R"(
input gate: f32[64, 64]
active = silu(gate)
opaque "mm" gives up: f32[64, 64]
y = active * up
output y)");
  EXPECT_THAT(gaps_of(program), ElementsAre(1));
}

TEST(Steps, ASumMovesAheadToTheKernelThatComputesItsTerms) {
  const lower::LoweredProgram program = lowered(R"(
input x: f32[64, 64]
terms = exp(x)
opaque "mm" reads terms gives product: f32[64, 64]
total = sum(terms, 0)
late = terms * product
output terms, total, late)");
  EXPECT_THAT(gaps_of(program), ElementsAre(0, 1));
}

TEST(Steps, WhatAStepOverwritesIsReadBeforeIt) {
  const lower::LoweredProgram program = lowered(R"(
input x: f32[64]
old = exp(x)
opaque "update" writes x gives new: f32[64]
y = old + new
output y)");
  EXPECT_THAT(gaps_of(program), ElementsAre(0, 1));
}

TEST(Steps, AnInputIsNotOverwrittenBeforeAStepHasReadIt) {
  const graph::Program program = text::parse(R"(
input x: f32[64]
a = exp(x)
opaque "mm" reads a, x
y = a + 1
output a, y)",
                                             "p.fuse");
  fuse::Call call = runtime::default_call(program, {});
  const auto gaps = [&] {
    return gaps_of(lower::lower_program(program, call, plan::find_target("cpu"), {}));
  };
  EXPECT_THAT(gaps(), ElementsAre(0));
  call.overlaps = {{.output = 1, .input = 0, .exact = true}};
  EXPECT_THAT(gaps(), ElementsAre(0, 1));
}

TEST(Steps, EqualLayersShareTheirKernels) {
  const auto kernels = [](int count) {
    std::set<std::string> names;
    const lower::LoweredProgram program = lowered(layers(count), {{"M", 100}});
    EXPECT_EQ(program.launches.size(), count + 1);
    for (const lower::Launch& launch : program.launches) names.insert(launch.kernel->name);
    return names.size();
  };
  EXPECT_EQ(kernels(40), kernels(3));
}

TEST(Steps, TheTapeHoldsNoMoreTensorsForMoreLayers) {
  const auto most_held = [](int count) {
    const graph::Program program = text::parse(layers(count), "p.fuse");
    std::vector<runtime::OutputUse> uses(count + 1);
    for (int gap = 0; gap <= count; ++gap) uses[gap].gap = gap;
    std::set<std::uint32_t> held;
    std::size_t most = 0;
    for (const auto& gap : runtime::make_tape(program, lowered(program, {{"M", 100}}), uses)) {
      for (const runtime::Action& action : gap) {
        if (action.kind == Kind::Allocate) held.insert(action.target);
        if (action.kind == Kind::Release) held.erase(action.target);
        most = std::max(most, held.size());
      }
    }
    EXPECT_TRUE(held.empty());
    return most;
  };
  EXPECT_EQ(most_held(40), most_held(3));
}

TEST(Steps, ADonatedInputGoesOnlyToItsLastReader) {
  const graph::Program program = text::parse(R"(
input x: f32[64, 64]
a = x + 1
opaque "mm" reads a gives product: f32[64, 64]
b = x * product
c = transpose(product) + 1
output a, b, c)",
                                             "p.fuse");
  fuse::Call call = runtime::default_call(program, {});
  call.donated = {0};
  const lower::LoweredProgram result = lower::lower_program(program, call, plan::find_target("cpu"), {});
  ASSERT_EQ(result.donations.size(), 1);
  EXPECT_EQ(result.donations[0].recipient, (fuse::Storage{fuse::Storage::Kind::Output, 1}));
}

}  // namespace
}  // namespace surefuse::test
