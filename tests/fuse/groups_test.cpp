// What fusion makes of views and reductions, read from the printed groups.
#include <gmock/gmock.h>

#include "testing/lowering.h"

namespace surefuse::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::SizeIs;

std::vector<std::string> groups_of(const std::string& text) {
  std::vector<std::string> printed;
  for (const fuse::Group& group : fused(text)) printed.push_back(fuse::to_string(group));
  return printed;
}

TEST(Groups, ViewsBecomeAnIndex) {
  EXPECT_THAT(groups_of("input x: f32[4, 6]\ny = transpose(x)[1:] * 2\noutput y"),
              ElementsAre(R"(group over @0 < 5, @1 < 4
  %0: f32 = load x[@0 + 6 * @1 + 1]
  %2: f32 = mul (%0, 2.0)
  store y[4 * @0 + @1] (%2)
)"));
}

TEST(Groups, PaddingBecomesAGuard) {
  EXPECT_THAT(groups_of("input x: f32[6]\ny = pad(x, [[2, 0]], 0)\noutput y"),
              ElementsAre(HasSubstr("load x[@0 - 2] if @0 - 2 >= 0\n")));
}

TEST(Groups, AxesThatAllAccessesWalkAsOneAreMerged) {
  const std::string text = "input x: f32[4, 6]\ninput b: f32[4, 6]\ny = x + b\noutput y\n";
  EXPECT_THAT(groups_of(text), ElementsAre(HasSubstr("group over @0 < 24\n")));
  EXPECT_THAT(groups_of(text + "schedule { y.split(0, 2) }"),
              ElementsAre(HasSubstr("group over @0 < 4, @1 < 6\n")));
}

TEST(Groups, AReductionsResultPassesThroughMemoryToAReaderInAnotherOrder) {
  EXPECT_THAT(groups_of("input x: f32[64, 64]\ns = sum(x, axes=1)\ny = s[::-1] * 2\noutput y"),
              ElementsAre(HasSubstr("store s[@0]"), HasSubstr("load s[63 - @0]")));
}

TEST(Groups, OnlyAReductionThatOutgrowsAClusterIsSplit) {
  EXPECT_THAT(groups_of("input x: f32[2000000]\ny = sum(x)\noutput y"), ElementsAre(HasSubstr(" split\n")));
  EXPECT_THAT(groups_of("input x: f32[200000]\ny = sum(x)\noutput y"),
              ElementsAre(Not(HasSubstr(" split\n"))));
}

TEST(Groups, AGatherIsStoredIfManyTapsWouldLoadItsElementsOneByOne) {
  const auto window_over = [](int axis, int taps) {
    std::string text = formatted(
        "input x: f32[2048, 2048]\ninput i: i64[2048]\ng = index_select(x, {}, i)\ny = g[:, 9:]", axis);
    for (int tap = 1; tap < taps; ++tap) text += formatted(" + g[:, {}:-{}]", 9 - tap, tap);
    return groups_of(text + "\noutput y");
  };
  EXPECT_THAT(window_over(1, 9), SizeIs(2));
  EXPECT_THAT(window_over(1, 2), SizeIs(1));
  EXPECT_THAT(window_over(0, 9), SizeIs(1));
}

}  // namespace
}  // namespace surefuse::test
