// SUREFUSE_TEST_SEEDS=FIRST:COUNT replaces the quick set of seeds. A failure shows the smallest case found.
#include <gmock/gmock.h>
#include <omp.h>

#include <cstdio>

#include "backend/sim/sim_device.h"
#include "emit/emit.h"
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

TEST_P(PortableRandomPrograms, GiveTheBitsOfTheCpuAtAnyThreadCount) {
  const std::shared_ptr<backend::Device> cpu = backend::open_device("cpu");
  check_seeds(1000, 20, [&](RandomCase each) {
    each.setup.math.portable = true;
    try {
      const ProgramRun theirs = run_program(shared_device(), each.text(), each.run_setup());
      runtime::Executable on_cpu(text::parse(each.text()), cpu, each.setup.math);
      for (const int threads : {1, 3}) {
        omp_set_num_threads(threads);
        if (run_program(on_cpu, each.run_setup()).outputs != theirs.outputs)
          return ::testing::AssertionFailure()
                 << "the results differ from those of " << threads << " CPU threads";
      }
      return ::testing::AssertionSuccess();
    } catch (const std::exception& error) {
      return ::testing::AssertionFailure() << error.what();
    }
  });
}

lower::LoweredProgram lowered(const RandomCase& given, const plan::Target& target,
                              const plan::MathOptions& math) {
  const graph::Program program = text::parse(given.text(), "random.fuse");
  std::vector<std::int64_t> symbols;
  symbols.reserve(program.symbols.size());
  for (const std::string& symbol : program.symbols) symbols.push_back(given.setup.dims.at(symbol));
  return lower::lower_program(program, runtime::default_call(program, symbols), target, math);
}

TEST(RandomClusters, GiveTheSameBitsOnAPartitionOfAGpu) {
  SUREFUSE_NEEDS_NVRTC();
  const plan::Target whole = plan::find_target("sm_90");
  plan::Target part = whole;
  part.partitioned = true;
  part.max_cluster = 1;
  check_seeds(3000, 100, [&](const RandomCase& each) {
    const std::vector<lower::Launch> launches = lowered(each, whole, each.setup.math).launches;
    if (std::all_of(launches.begin(), launches.end(),
                    [](const auto& one) { return one.kernel->cluster == 1; }))
      return ::testing::AssertionSuccess();
    const auto outputs_on = [&](const plan::Target& target) {
      return run_program(backend::open_sim_device(target), each.text(), each.run_setup()).outputs;
    };
    try {
      return ::testing::AssertionResult(outputs_on(part) == outputs_on(whole)) << "the results differ";
    } catch (const std::exception& error) {
      return ::testing::AssertionFailure() << error.what();
    }
  });
}

// Lowering alone is cheap enough for many more programs, and its verifiers check each.
TEST(RandomLowering, RefusesNoProgramOnAnyTarget) {
  check_seeds(2000, 300, [](const RandomCase& each) {
    try {
      for (const std::string target : {"cpu", "sm_90", "sm_75", "gfx942"}) {
        // A hand-written schedule may ask for more than the smaller GPUs have.
        if (!each.schedule.empty() && target == "sm_75") break;
        for (const bool portable : {false, true}) lowered(each, plan::find_target(target), {portable});
      }
      return ::testing::AssertionSuccess();
    } catch (const std::exception& error) {
      return ::testing::AssertionFailure() << error.what();
    }
  });
}

TEST(RandomLowering, OneNameIsOneKernelAtEverySize) {
  check_seeds(3000, 20, [](const RandomCase& each) {
    for (const plan::Target& target : {plan::find_target("cpu"), plan::find_target("sm_90")}) {
      std::map<std::string, std::string> sources;
      for (const auto& [symbol, extent] : each.setup.dims) {
        for (const std::int64_t other :
             {extent, extent + 1, extent + 2, extent + 8, extent - extent / 5, 2 * extent}) {
          RandomCase resized = each;
          resized.setup.dims[symbol] = other;
          if (!is_valid(resized)) continue;
          for (const lower::Launch& launch :
               lowered(resized, target, {each.statements.size() % 2 == 0}).launches) {
            const std::string source = emit::source(*launch.kernel, target);
            if (sources.try_emplace(launch.kernel->name, source).first->second != source)
              return ::testing::AssertionFailure()
                     << launch.kernel->name << " differs at " << symbol << "=" << other;
          }
        }
      }
    }
    return ::testing::AssertionSuccess();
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
