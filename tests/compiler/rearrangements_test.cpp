// Programs whose loops follow what they read, and not the shape of their result.
#include <gmock/gmock.h>

#include "support/format.h"
#include "testing/devices.h"
#include "testing/lowering.h"
#include "testing/run_program.h"

namespace surefuse::test {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

using Rearrangements = OnEachDevice;
SUREFUSE_ON_EACH_DEVICE(Rearrangements);

std::vector<std::string> schedulers_of(const std::string& text, const Dims& dims,
                                       const char* target = "sm_90") {
  std::vector<std::string> names;
  for (const lower::Launch& launch : lowered(text, dims, target).launches) names.push_back(launch.scheduler);
  return names;
}

constexpr const char* kOverlapAdd = R"(
input frames: f32[B, 48, T]
input window: f32[48, 1]
rows = permute(frames * window, [0, 2, 1])
early = pad(reshape(rows[:, :, :24], [B, T * 24]), [[0, 0], [0, 24]], 0)
late = pad(reshape(rows[:, :, 24:], [B, T * 24]), [[0, 0], [24, 0]], 0)
y = early + late
output y)";

constexpr const char* kHeads = R"(
input a: f32[B, 3, 21, 400]
input b: f32[B, 3, 21, 100]
input c: f32[B, 3, 21, 25]
a_rows = reshape(permute(a, [0, 1, 3, 2]), [B, 1200, 21])
b_rows = reshape(permute(b, [0, 1, 3, 2]), [B, 300, 21])
c_rows = reshape(permute(c, [0, 1, 3, 2]), [B, 75, 21])
y = cat([a_rows, b_rows, c_rows], 1) * 2
output y)";

TEST_P(Rearrangements, AxesThatAreSplitIntoRunsVerify) {
  runtime::Executable overlap_add(text::parse(kOverlapAdd), shared_device(), {});
  for (const int frames : {1, 9, 70}) EXPECT_TRUE(verifies(overlap_add, {.dims = {{"B", 2}, {"T", frames}}}));
  EXPECT_TRUE(verifies(shared_device(), kHeads, {.dims = {{"B", 2}}}));
}

TEST_P(Rearrangements, RunsBesideAThinPartVerify) {
  for (const char* rows : {"permute(x, [0, 2, 1])", "permute(reshape(x, [16, 3, 7, 40]), [0, 2, 1, 3])"}) {
    EXPECT_TRUE(verifies(shared_device(), formatted("input x: f32[16, 21, 40]\ninput c: f32[16, 1]\ny = "
                                                    "cat([reshape({}, [16, 840]), c], 1)\noutput y",
                                                    rows)))
        << rows;
  }
}

TEST(Runs, AreLoadedInTilesWhereAReshapeHasHiddenThem) {
  for (const char* target : {"sm_90", "cpu"}) {
    EXPECT_THAT(schedulers_of(kOverlapAdd, {{"B", 8}, {"T", 900}}, target), ElementsAre("transpose"));
    EXPECT_THAT(schedulers_of(kHeads, {{"B", 2048}}, target),
                ElementsAre("transpose", "transpose", "transpose"));
  }
}

TEST(Runs, OfARepeatedOperandDoNotShortenTheRows) {
  const char* text =
      "input x: bf16[36864]\ninput b: bf16[4096, 1]\ny = x + reshape(expand(b, [4096, 9]), [36864])\noutput "
      "y";
  EXPECT_THAT(lowered(text).launches.front().parameters, HasSubstr("vector=8"));
}

std::string scan_from_end(int axis, const char* results = "output y") {
  return formatted(
      "input x: f32[M, N]\ninput w: f32[M, N]\ns = cumsum(flip(x, {0}), {0})\ny = flip(s, {0}) * w\n{1}",
      axis, results);
}

TEST_P(Rearrangements, ScansFromTheEndVerify) {
  for (const int axis : {0, 1}) {
    for (const char* results : {"output y", "z = y + s\nt = max(y, 1)\noutput s, y, z, t"}) {
      runtime::Executable executable(text::parse(scan_from_end(axis, results)), shared_device(), {});
      for (const auto& [rows, columns] : {std::pair{37, 115}, {2, 40000}, {2100, 4}})
        EXPECT_TRUE(verifies(executable, {.dims = {{"M", rows}, {"N", columns}}})) << axis << ": " << results;
    }
  }
}

TEST(ScansFromTheEnd, StoreTheirResultsThemselves) {
  for (const int axis : {0, 1})
    EXPECT_THAT(schedulers_of(scan_from_end(axis), {{"M", 1000}, {"N", 2000}}), ElementsAre("scan"));
}

constexpr const char* kScanAcrossMemory = R"(
input x: bf16[B, L, H]
input w: f32[B, L, H]
rows = permute(f32(x) * w, [0, 2, 1])
y = cumsum(rows, 2)
z = permute(cummax(rows, 2), [0, 2, 1])
output y, z)";

TEST_P(Rearrangements, ScansOfTransposedRowsVerify) {
  runtime::Executable executable(text::parse(kScanAcrossMemory), shared_device(), {});
  for (const auto& [length, rows] : {std::pair{5, 300}, {77, 13}, {256, 40}, {3000, 5}, {33000, 2}})
    EXPECT_TRUE(verifies(executable, {.dims = {{"B", 2}, {"L", length}, {"H", rows}}})) << length;
}

TEST(ScansOfTransposedRows, LoadWholeSectors) {
  EXPECT_THAT(lowered(kScanAcrossMemory, {{"B", 999}, {"L", 256}, {"H", 80}}).launches.front().parameters,
              AllOf(HasSubstr("rows=16"), HasSubstr("loads=shared")));
}

TEST(ScansOnACpu, TakeARowInEachLaneIfTheyHaveRowsToSpare) {
  const auto parameters = [](std::string_view result, std::int64_t rows, std::int64_t length) {
    const std::string text = formatted("input x: f32[{}, {}]\ny = {}\noutput y", rows, length, result);
    return lowered(text, {}, "cpu").launches.at(0).parameters;
  };
  EXPECT_THAT(parameters("cumsum(x, 1)", 40, 500), HasSubstr("transposed"));
  EXPECT_THAT(parameters("cumsum(x, 1)", 400, 50000), HasSubstr("transposed"));
  EXPECT_THAT(parameters("logcumsumexp(x, 1)", 40, 50000), HasSubstr("transposed"));
  EXPECT_EQ(parameters("cumsum(x, 1)", 40, 50000), "piece=32");
  EXPECT_EQ(parameters("cumsum(x, 1)", 2, 500), "piece=32");
  EXPECT_EQ(parameters("cumsum(i32(x), 1)", 40, 500), "piece=32");
}

TEST(ScansOnACpu, VerifyWhereOtherValuesShareTheirOperandOrResult) {
  const auto cpu = backend::open_device("cpu");
  for (const char* results :
       {"p = exp(x)\ny = cumsum(p, 1) - p\nz = p * c", "z = cummax(x * c, 1)\ny = f32(bf16(z)) + x",
        "z = cumsum(f64(x), 1)\ny = f32(z * z)", "y = flip(logcumsumexp(flip(x, 1), 1), 1)\nz = -c",
        "y = cumsum(expand(c, [21, N]), 1)\nz = y > x"}) {
    const std::string text = formatted("input x: f32[21, N]\ninput c: f32[21, 1]\n{}\noutput y, z", results);
    for (const std::int64_t length : {37, 9001}) {
      EXPECT_TRUE(verifies(cpu, text, {.dims = {{"N", length}}})) << results;
      EXPECT_TRUE(verifies(cpu, text, {.dims = {{"N", length}}, .in_place = {{"y", "x"}}})) << results;
    }
  }
}

TEST(ScansOnACpu, LeaveAResultThatIsStoredAcrossTheirVectorsToATranspose) {
  const char* text = "input x: f32[M, N]\ny = transpose(cumsum(x, 0))\noutput y";
  EXPECT_THAT(schedulers_of(text, {{"M", 256}, {"N", 4096}}, "cpu"), ElementsAre("scan", "transpose"));
}

TEST(AStoredTranspose, LeavesAnyReductionOnACpu) {
  const char* text = "input x: f32[M, N]\nt = transpose(x) * 2\ns = max(x, 1)\noutput t, s";
  EXPECT_THAT(schedulers_of(text, {{"M", 1000}, {"N", 900}}, "cpu"),
              ::testing::UnorderedElementsAre("transpose", "rows"));
}

TEST(VectorsThatGoOnIntoTheNextRow, VerifyOnACpuInEachWidthOfElement) {
  for (const char* dtype : {"bf16", "f32", "f64"}) {
    const std::string text =
        formatted("input x: {}[5, 3, N]\ny = x - mean(x, [0, 2], true)\noutput y", dtype);
    for (const std::int64_t length : {7, 17, 65})
      EXPECT_TRUE(verifies(backend::open_device("cpu"), text, {.dims = {{"N", length}}})) << dtype << length;
  }
}

TEST(AStoredTranspose, KeepsItsTilesUnlessABlockHoldsManyOfItsRows) {
  const char* text = "input x: f32[N, 96]\nt = transpose(x) * 2\ns = sum(t, 1)\noutput t, s";
  EXPECT_THAT(schedulers_of(text, {{"N", 100000}}), ElementsAre("transpose", "rows"));
  EXPECT_THAT(schedulers_of(text, {{"N", 256}}), ElementsAre("rows"));
}

}  // namespace
}  // namespace surefuse::test
