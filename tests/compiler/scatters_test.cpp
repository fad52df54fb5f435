// `scatter_nd`, and other updates of an input in place.
#include <gmock/gmock.h>

#include "compiler/lowering.h"
#include "support/format.h"
#include "testing/devices.h"
#include "testing/errors.h"
#include "testing/run_program.h"

namespace surefuse::test {
namespace {

using ::testing::HasSubstr;

// Two distinct rows that depend on data.
constexpr const char* kInputs = R"(
input x: f32[M, N]
input v: f32[2, N]
input pick: bool[]
rows = reshape(iota(2) * 2 + i64(pick), [2, 1])
columns = iota(N)
)";

class Scatters : public OnEachDevice {
 protected:
  /// Checks the result, and counts the launches that take it.
  std::size_t launches(const std::string& statements, std::int64_t columns, bool in_place) {
    runtime::Executable executable(text::parse(kInputs + statements, "p.fuse"), shared_device(), {});
    RunSetup setup{.dims = {{"M", 9}, {"N", columns}}};
    if (in_place) setup.in_place = {{"y", "x"}};
    const ProgramRun run = run_program(executable, setup);
    EXPECT_TRUE(matches_reference(executable, run)) << statements << " with " << columns << " columns";
    return run.lowered.launches.size();
  }
};
SUREFUSE_ON_EACH_DEVICE(Scatters);

TEST_P(Scatters, CopyTheRestOnlyIfTheOutputIsElsewhere) {
  for (const std::int64_t columns : {1, 7, 256}) {
    const std::string program = "y = scatter_nd(x, [rows, columns], exp(v))\noutput y";
    EXPECT_EQ(launches(program, columns, true), 1);
    EXPECT_EQ(launches(program, columns, false), 2);
  }
}

TEST_P(Scatters, JoinTheKernelOfTheirSource) {
  EXPECT_EQ(launches("y = scatter_nd(x, [rows, columns], rms_norm(v))\noutput y", 1000, true), 1);
}

TEST_P(Scatters, StoreOnlyWhereTheMaskHolds) {
  EXPECT_EQ(launches("y = scatter_nd(x, [rows, columns], v, v > 0)\noutput y", 40, true), 1);
}

TEST_P(Scatters, MayRunAlongTheFastestAxis) {
  launches("y = scatter_nd(x, [iota(2)[:, None], flip(columns)], v)\noutput y", 33, true);
}

TEST_P(Scatters, LeaveEachReaderItsVersion) {
  const std::string program = R"(
old = x[:4] * 2
first = scatter_nd(x, [rows, columns], v + x[2:4])
between = first[:4] + 1
y = scatter_nd(first, [rows + 1, columns], v)
z = old * between - y[:4]
output y, z)";
  EXPECT_LT(launches(program, 24, true), launches(program, 24, false) + 3);
}

TEST_P(Scatters, AreCopiedOutIfTheOldValuesAreReadLater) {
  EXPECT_EQ(launches("y = scatter_nd(x, [rows, columns], v)\nz = y - x\noutput y, z", 8, true), 4);
}

TEST_P(Scatters, OfNothingChangeNothing) {
  EXPECT_EQ(launches("y = scatter_nd(x, [rows[:0], columns], v[:0])\noutput y", 8, true), 0);
}

TEST_P(Scatters, ARunningMeanIsUpdatedBesideItsReduction) {
  for (const auto& [rows, kernels] : {std::pair{40, 1}, {20000, 2}}) {
    runtime::Executable executable(
        text::parse("input x: f32[M, 24]\ninput old: f32[24]\ny = lerp(old, mean(x, 0), 0.1)\noutput y",
                    "p.fuse"),
        shared_device(), {});
    const ProgramRun run = run_program(executable, {.dims = {{"M", rows}}, .in_place = {{"y", "old"}}});
    EXPECT_TRUE(matches_reference(executable, run));
    EXPECT_EQ(run.lowered.launches.size(), kernels);
  }
}

TEST(Scatter, ABadIndexIsAnError) {
  const auto run = [] {
    run_program(backend::open_device("cpu"),
                "input x: f32[3]\ny = scatter_nd(x, [iota(1) + 3], 1)\noutput y");
  };
  EXPECT_THAT(error_of(run), HasSubstr("an index is out of range"));
}

}  // namespace
}  // namespace surefuse::test
