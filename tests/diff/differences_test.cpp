#include <gtest/gtest.h>

#include <algorithm>
#include <limits>
#include <random>

#include "diff/buffers.h"
#include "diff/lines.h"
#include "diff/traces.h"
#include "reference/host_tensor.h"
#include "support/files.h"

namespace surefuse::diff {
namespace {

using reference::HostTensor;

TEST(UnifiedDiff, HasThreeLinesOfContext) {
  EXPECT_EQ(unified_diff("1\n2\n3\n4\n5\n6\n7\n8\n9\n10\n11\n12\n13",
                         "1\n3\n4\n5\n6\n7\n8\n9\n10\n11\n12\n13\n", "a", "b"),
            "--- a\n+++ b\n@@ -1,5 +1,4 @@\n 1\n-2\n 3\n 4\n 5\n"
            "@@ -10,4 +9,4 @@\n 10\n 11\n 12\n-13\n\\ No newline at end of file\n+13\n");
  EXPECT_EQ(unified_diff("", "x\n", "a", "b"), "--- a\n+++ b\n@@ -0,0 +1,1 @@\n+x\n");
}

std::string patched(std::string_view text, const std::string& diff, int& edits) {
  const std::vector<std::string_view> lines = split_lines(text);
  std::string result;
  std::size_t next = 0;
  for (const std::string_view line : split_lines(diff)) {
    if (line.starts_with("---") || line.starts_with("+++")) continue;
    if (line.starts_with("@@")) {
      while (next + 1 < std::stoul(std::string(line.substr(4)))) result += lines.at(next++);
      continue;
    }
    if (line[0] != '+') {
      EXPECT_EQ(lines.at(next++), line.substr(1));
    }
    if (line[0] != '-') result += line.substr(1);
    edits += line[0] != ' ' ? 1 : 0;
  }
  while (next < lines.size()) result += lines[next++];
  return result;
}

TEST(UnifiedDiff, TurnsOneTextIntoTheOtherWithNoMoreEditsThanWereMade) {
  std::mt19937 random(1);
  const auto line = [&] { return std::string{static_cast<char>('a' + random() % 3), '\n'}; };
  for (int round = 0; round < 500; ++round) {
    std::string a;
    for (int count = static_cast<int>(random() % 40); count > 0; --count) a += line();
    std::string b = a;
    const int made = static_cast<int>(random() % 8);
    for (int edit = 0; edit < made; ++edit) {
      const std::size_t at = 2 * (random() % (b.size() / 2 + 1));
      random() % 2 == 0 ? b.insert(at, line()) : b.erase(at, 2);
    }
    int edits = 0;
    ASSERT_EQ(patched(a, unified_diff(a, b, "a", "b"), edits), b) << a;
    ASSERT_LE(edits, made);
  }
}

std::string difference_of(DType dtype, const std::vector<double>& a, const std::vector<double>& b) {
  const std::vector<std::int64_t> shape{1, std::ssize(a)};
  const std::string text =
      describe(compare_buffers(HostTensor::of(dtype, shape, a).characters(),
                               HostTensor::of(dtype, shape, b).characters(), BufferType{dtype, shape}));
  return text.substr(text.find("; ") + 2);
}

TEST(Buffers, CountUlpsAcrossZeroAndLeaveNaNsOut) {
  const double nan = std::numeric_limits<double>::quiet_NaN();
  EXPECT_EQ(difference_of(DType::BF16, {5, 1, 2}, {5, 1 + 3.0 / 128, nan}),
            "2 elements, the first at [0, 1]: 1 against 1.0234; at most 3 ulp apart; 1 with a NaN");
  EXPECT_TRUE(difference_of(DType::F32, {0x1p-149}, {-0x1p-148}).ends_with("at most 3 ulp apart"));
  EXPECT_TRUE(difference_of(DType::F64, {0.0}, {-0.0}).ends_with("at most 0 ulp apart"));
  EXPECT_TRUE(difference_of(DType::I8, {-128}, {127}).ends_with("at most 255 apart"));
}

TEST(Buffers, InFilesAreComparedPastTheFirstPiece) {
  const TemporaryFolder folder;
  std::string bytes(1'000'000, '\0');
  write_file(folder / "a", bytes);
  bytes[400'009] = bytes[999'999] = 1;
  write_file(folder / "b", bytes);
  const BufferDifference difference =
      compare_files(folder / "a", folder / "b", BufferType{DType::I32, {250, 1000}});
  EXPECT_EQ(difference.bytes, 2);
  EXPECT_EQ(difference.first_offset, 400'009);
  EXPECT_EQ(difference.elements.value().first_index, (std::vector<std::int64_t>{100, 2}));
}

TEST(Traces, MayDifferInOrderButNotInResults) {
  const runtime::TracedLaunch first{"first", "code", "in", {{"y", "1"}}};
  const runtime::TracedLaunch second{"second", "code", "in", {{"mean", "1"}, {"variance", "2"}}};
  const runtime::TracedLaunch swapped{"second", "code", "in", {{"mean", "2"}, {"variance", "1"}}};
  EXPECT_FALSE(compare_traces({"A", "", {first, second}}, {"B", "", {second, first}}));
  EXPECT_EQ(compare_traces({"A", "", {first, second}}, {"B", "", {swapped, first}}).value().message,
            "with the same code and inputs, the result 'mean' of kernel second (launch 1 of A) differs in B");
}

}  // namespace
}  // namespace surefuse::diff
