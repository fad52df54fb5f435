// What lies between two fences is rounded as a program of its own, and `require` stops on a bad value.
#include <gmock/gmock.h>

#include <regex>

#include "support/format.h"
#include "testing/devices.h"
#include "testing/errors.h"
#include "testing/lowering.h"
#include "testing/run_program.h"

namespace surefuse::test {
namespace {

using reference::HostTensor;
using ::testing::HasSubstr;

constexpr const char* kInputs = "input x: f32[8, 5000]\ninput w: f32[8, 5000]\n";

class Fences : public OnEachDevice {
 protected:
  HostTensor first_result(const std::string& statements,
                          const std::map<std::string, HostTensor>& values = {}) {
    return run_program(shared_device(), kInputs + statements, {.values = values}).outputs.front();
  }
};
SUREFUSE_ON_EACH_DEVICE(Fences);

TEST_P(Fences, RoundAValueAsAStoreWould) {
  for (const auto& [before, after] : {std::pair{"x * w", "x + w"},
                                      {"x / w", "f32(bf16(x * 3))"},
                                      {"exp(x)", "f32(bf16(x / (1 + x)))"},
                                      {"exp(x - max(x, 1, true))", "sum(x, 1)"}}) {
    const HostTensor stored = first_result(formatted("y = {}\noutput y", before));
    const HostTensor in_two = first_result(formatted("y = {}\noutput y", after), {{"x", stored}});
    const std::string on_fenced = std::regex_replace(after, std::regex("\\bx\\b"), "t");
    EXPECT_TRUE(first_result(formatted("t = fence({})\ny = {}\noutput y", before, on_fenced)) == in_two)
        << before;
  }
}

TEST_P(Fences, KeepOtherUsersFromChangingBits) {
  const HostTensor alone = first_result("y = x * w + x\noutput y");
  EXPECT_FALSE(first_result("y = x * w + x\np = x * w\noutput y, p") == alone);
  EXPECT_TRUE(first_result("p = fence(x * w)\ny = fence(x * w + x)\noutput y, p") == alone);
}

TEST_P(Fences, CountAsResultsEvenIfNothingUsesThem) {
  const std::string both = "p = x * w\ns = p + x\nq = fence(p)\ny = fence(s)\n";
  EXPECT_TRUE(first_result(both + "output y") == first_result(both + "output y, q"));
}

TEST_P(Fences, Verify) {
  EXPECT_TRUE(verifies(shared_device(), std::string(kInputs) + "y = bf16(fence(exp(x) * w) + x)\noutput y"));
}

TEST(Fence, DoesNotKeepEqualWorkApart) {
  const auto instructions = [](const char* statements) {
    return lowered(std::string(kInputs) + statements).launches.at(0).kernel->instructions.size();
  };
  EXPECT_EQ(instructions("y = fence(sum(x * w, 1)) * fence(sum(x * w, 1))\noutput y"),
            instructions("y = sum(x * w, 1) * sum(x * w, 1)\noutput y"));
}

using Requirements = OnEachDevice;
SUREFUSE_ON_EACH_DEVICE(Requirements);

TEST_P(Requirements, StopOnlyOnABadElement) {
  // Neither the padding nor the lanes past the end are elements.
  const char* text = "input n: i32[5]\ny = pad(require(60 // n, n != 0, divisor), [[2, 2]])\noutput y";
  const auto with = [](double last) {
    return RunSetup{.values = {{"n", HostTensor::of(DType::I32, {5}, {1, 2, 3, 4, last})}}};
  };
  EXPECT_TRUE(verifies(shared_device(), text, with(5)));
  if (GetParam() != "cpu") return;  // a trap would spoil a GPU's context
  EXPECT_THAT(error_of([&] { run_program(shared_device(), text, with(0)); }),
              HasSubstr("an integer is divided by zero"));
  const std::vector inputs{with(0).values.at("n")};
  EXPECT_EQ(error_of([&] { reference::evaluate(text::parse(text), {}, inputs); }),
            "an integer is divided by zero");
}

}  // namespace
}  // namespace surefuse::test
