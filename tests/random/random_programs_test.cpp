// SUREFUSE_TEST_SEEDS=FIRST:COUNT replaces the quick set of seeds. A failure shows the smallest case found.
#include <gmock/gmock.h>

#include <cstdio>

#include "random/generator.h"
#include "random/shrink.h"
#include "support/environment.h"
#include "testing/devices.h"
#include "text/parse.h"

namespace surefuse::test {
namespace {

using Check = std::function<::testing::AssertionResult(const RandomCase&)>;

void check_seeds(std::uint64_t first, std::uint64_t count, const Check& check) {
  const auto given = environment_variable("SUREFUSE_TEST_SEEDS");
  if (given) {
    first = std::stoull(*given);
    count = std::stoull(given->substr(given->find(':') + 1));
  }
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    if (given) std::fprintf(stderr, "%d\r", static_cast<int>(seed));  // the last one shows where a crash was
    const RandomCase generated = random_case(seed);
    if (check(generated)) continue;
    const RandomCase smallest = shrink(generated, [&](const RandomCase& each) { return !check(each); });
    ADD_FAILURE() << "seed " << seed << ":\n" << smallest.text() << check(smallest).message();
    std::fflush(stdout);
  }
}

using RandomPrograms = OnEachDevice;
SUREFUSE_ON_EACH_DEVICE(RandomPrograms);

TEST_P(RandomPrograms, MatchTheReference) {
  check_seeds(0, 60, [&](const RandomCase& each) {
    return verifies(shared_device(), each.text(), each.run_setup());
  });
}

using PortableRandomPrograms = OnEachDevice;
SUREFUSE_ON_CUDA_DEVICES(PortableRandomPrograms);

TEST_P(PortableRandomPrograms, GiveTheBitsOfTheCpu) {
  const std::shared_ptr<backend::Device> cpu = backend::open_device("cpu");
  check_seeds(1000, 20, [&](RandomCase each) {
    each.setup.math.portable = true;
    try {
      const ProgramRun theirs = run_program(shared_device(), each.text(), each.run_setup());
      const ProgramRun ours = run_program(cpu, each.text(), each.run_setup());
      for (std::size_t i = 0; i < ours.outputs.size(); ++i) {
        if (ours.outputs[i].bytes != theirs.outputs[i].bytes)
          return ::testing::AssertionFailure() << each.outputs[i] << " differs";
      }
      return ::testing::AssertionSuccess();
    } catch (const std::exception& error) {
      return ::testing::AssertionFailure() << error.what();
    }
  });
}

// Lowering alone is cheap enough for many more programs, and its verifiers check each.
TEST(RandomLowering, RefusesNoProgramOnAnyTarget) {
  check_seeds(2000, 300, [](RandomCase each) {
    try {
      const graph::Program program = text::parse(each.text(), "random.fuse");
      std::vector<std::int64_t> symbols;
      for (const std::string& symbol : program.symbols) symbols.push_back(each.setup.dims.at(symbol));
      const fuse::Call call = runtime::default_call(program, symbols);
      for (const std::string target : {"cpu", "sm_90", "sm_75", "gfx942"}) {
        // A hand-written schedule may ask for more than the smaller GPUs have.
        if (!each.schedule.empty() && target == "sm_75") break;
        for (const bool portable : {false, true})
          lower::lower_program(program, call, plan::find_target(target), {portable});
      }
      return ::testing::AssertionSuccess();
    } catch (const std::exception& error) {
      return ::testing::AssertionFailure() << error.what();
    }
  });
}

TEST(Shrinking, KeepsOnlyWhatTheFailureNeeds) {
  const RandomCase large{.statements = {"input x: f32[A]", "a = exp(x)", "b = sin(x)", "c = a + b"},
                         .outputs = {"c", "a"},
                         .schedule = {"c.split(0, 4)"},
                         .setup = {.dims = {{"A", 100}}}};
  const RandomCase small = shrink(large, [](const RandomCase& each) {
    return each.text().find("sin") != std::string::npos && each.setup.dims.at("A") > 20;
  });
  EXPECT_EQ(small.text(), "# A=25\ninput x: f32[A]\nb = sin(x)\noutput b\n");
}

}  // namespace
}  // namespace surefuse::test
