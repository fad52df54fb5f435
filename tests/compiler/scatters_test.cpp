// `scatter`, `scatter_nd`, and other updates of an input in place.
#include <gmock/gmock.h>

#include <regex>

#include "support/format.h"
#include "testing/devices.h"
#include "testing/errors.h"
#include "testing/lowering.h"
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

using ScattersAlong = OnEachDevice;
SUREFUSE_ON_EACH_DEVICE(ScattersAlong);

/// Whole numbers add up without rounding, so the reference allows one result, however long a run is.
std::string into_rows(const char* dtype, const char* reduce, const char* index = "i") {
  return formatted(
      "input x: {0}[M, C]\ninput v: {0}[N, C]\ninput i: i64[N]\n"
      "y = scatter(x // 1, 0, expand(({2})[:, None], [N, C]), v // 1, {1})\noutput y",
      dtype, reduce, index);
}

constexpr const char* kMostlyEqual = "where(iota(N) % 7 == 0, i, 2)";

struct Sizes {
  std::int64_t destinations, indices, columns;

  RunSetup setup() const { return {.dims = {{"M", destinations}, {"N", indices}, {"C", columns}}}; }
};

TEST_P(ScattersAlong, AddRunsOfEveryLength) {
  for (const char* index : {"i", kMostlyEqual, "cummax(minimum(i, iota(N) // 50), 0)"}) {
    runtime::Executable executable(text::parse(into_rows("f32", "sum", index)), shared_device(),
                                   {.portable = true});
    for (const Sizes sizes : {Sizes{5, 3, 4}, {5, 31, 4}, {40, 5003, 4}, {3000, 200, 4}})
      EXPECT_TRUE(verifies(executable, sizes.setup())) << sizes.destinations << " from " << sizes.indices;
  }
}

TEST_P(ScattersAlong, ReduceByEachOperation) {
  for (const char* reduce : {"none", "sum", "prod", "max", "min"}) {
    for (const auto& [dtype, sizes] : {std::pair{"bf16", Sizes{50, 100, 136}}, {"i32", {3000, 1500, 1}}}) {
      EXPECT_TRUE(verifies(shared_device(), into_rows(dtype, reduce), sizes.setup()))
          << reduce << " " << dtype;
    }
  }
}

TEST_P(ScattersAlong, SpreadAtomicsOverCopies) {
  for (const auto& [dtype, reduce] :
       {std::pair{"i64", "sum"}, {"f32", "max"}, {"f64", "min"}, {"u8", "none"}})
    EXPECT_TRUE(
        verifies(shared_device(), into_rows(dtype, reduce, kMostlyEqual), Sizes{9, 17001, 2}.setup()));
}

TEST_P(ScattersAlong, GiveEachThreadSeveralElementsOfALargeKernel) {
  const char* text = R"(
input v: bf16[40, 4104]
input i: i64[40, 1]
input j: i32[2100001]
y = scatter(zeros([520, 4104], bf16), 0, expand(i, [40, 4104]), v, sum)
z = scatter(zeros([100], i32), 0, j, 1, sum)
output y, z)";
  EXPECT_TRUE(verifies(shared_device(), text));
}

TEST_P(ScattersAlong, AccumulateAShortVectorInSharedMemory) {
  const char* text = R"(
input x: f32[300]
input v: f32[2100001]
input i: i32[2100001]
y = scatter(x, 0, i // 2, v, min)
output y)";
  const graph::Program program = text::parse(text);
  const lower::LoweredProgram lowered =
      lower::lower_program(program, runtime::default_call(program, {}), plan::find_target("sm_90"), {});
  EXPECT_EQ(
      std::ranges::count_if(lowered.launches,
                            [](const lower::Launch& launch) {
                              return ir::to_string(*launch.kernel).find("atomic minimum @private_copy") !=
                                     std::string::npos;
                            }),
      1);
  EXPECT_TRUE(verifies(shared_device(), text));
}

TEST_P(ScattersAlong, TakeAnIndexForEachElementOfACorner) {
  for (const char* reduce : {"none", "sum", "max"}) {
    for (const std::int64_t destinations : {7, 300}) {
      const std::string text = formatted(
          "input x: f32[3, M, 5]\ninput v: f32[4, 41, 5]\ninput i: i64[2, 40, 4]\n"
          "y = scatter(x, 1, i, exp(v), {})\noutput y",
          reduce);
      EXPECT_TRUE(verifies(shared_device(), text, {.dims = {{"M", destinations}}})) << reduce;
    }
  }
}

TEST_P(ScattersAlong, UpdateInPlaceAtTheCostOfTheirSource) {
  for (const char* reduce : {"none", "sum"}) {
    const std::string text = formatted(
        "input x: bf16[M, C]\ninput v: bf16[N, C]\ninput i: i64[N, 1]\n"
        "y = scatter(x, 0, expand(i // 500, [N, C]), v, {})\noutput y",
        reduce);
    runtime::Executable executable(text::parse(text), shared_device(), {});
    for (const std::int64_t indices : {1, 20}) {
      RunSetup setup = Sizes{4000, indices, 16}.setup();
      setup.in_place = {{"y", "x"}};
      const ProgramRun run = run_program(executable, setup);
      EXPECT_TRUE(matches_reference(executable, run));
      for (const lower::Launch& launch : run.lowered.launches) EXPECT_LT(launch.bytes_moved, 4000);
    }
  }
}

TEST_P(ScattersAlong, GiveARunTheSameBitsWhateverElseIsScattered) {
  const char* text =
      "input v: f32[3000]\ninput i: i64[N]\ninput x: f32[M]\n"
      "index = cat([maximum(i, 1), zeros([3000], i64)])\n"
      "y = scatter(x * 0, 0, index, cat([ones([N], f32), v]), sum)[0]\noutput y";
  runtime::Executable executable(text::parse(text), shared_device(), {});
  const auto total = [&](std::int64_t destinations, std::int64_t others) {
    return run_program(executable, {.dims = {{"M", destinations}, {"N", others}}}).outputs.front();
  };
  EXPECT_EQ(total(2, 1), total(20000, 777));
}

TEST(ScatterAlong, StoresNoSourceAndUsesNoFloatingPointAtomics) {
  const graph::Program program = text::parse(
      "input v: bf16[100000, 64]\ninput i: i64[100000, 1]\n"
      "y = scatter(zeros([500, 64], bf16), 0, expand(i, [100000, 64]), relu(v) * v, sum)\noutput y");
  const lower::LoweredProgram lowered =
      lower::lower_program(program, runtime::default_call(program, {}), plan::find_target("sm_90"), {});
  EXPECT_LT(lowered.workspace_bytes, 100000 * 64 / 2);
  const std::regex other_atomic("atomic (?!add @counts)");  // a sort counts its digits, in integers
  for (const lower::Launch& launch : lowered.launches)
    EXPECT_FALSE(std::regex_search(ir::to_string(*launch.kernel), other_atomic)) << launch.kernel->name;
}

TEST(ScatterAlong, ABadIndexIsAnErrorAtAnySize) {
  for (const char* reduce : {"none", "sum", "max"}) {
    for (const Sizes sizes : {Sizes{5, 3, 1}, {5, 40, 1}, {5, 40, 200}}) {
      for (const char* index : {"where(iota(N) == 1, -1, i)", "where(iota(N) == 1, 1 << 32, i)"}) {
        const auto run = [&] {
          run_program(backend::open_device("cpu"), into_rows("f32", reduce, index), sizes.setup());
        };
        EXPECT_THAT(error_of(run), HasSubstr("an index is out of range"));
      }
    }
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
