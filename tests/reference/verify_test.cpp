// The verdict on a kernel's results. Each kernel here is a plain loop: a correct one, or one with a typical
// bug.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "reference/random_inputs.h"
#include "reference/reference.h"
#include "testing/errors.h"
#include "text/parse.h"

namespace surefuse::reference {
namespace {

using ::testing::HasSubstr;
using Floats = std::vector<float>;

/// A program with no symbols, and seeded inputs.
struct Problem {
  explicit Problem(const std::string& source, std::uint64_t seed = 0)
      : program(text::parse(source)), inputs(random_inputs(program, {}, {.seed = seed})) {}

  Floats input(int index) const {
    Floats values(inputs[index].size());
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = inputs[index].at(i).real();
    return values;
  }

  void set_input(int index, const Floats& values) {
    inputs[index] = HostTensor::of(inputs[index].dtype, inputs[index].shape, {values.begin(), values.end()});
  }

  Verdict judge(const std::vector<Floats>& results, const VerifyOptions& options = {}) const {
    std::vector<HostTensor> outputs = poisoned_outputs(program, {});
    for (std::size_t i = 0; i < results.size(); ++i) {
      outputs[i] = HostTensor::of(outputs[i].dtype, outputs[i].shape, {results[i].begin(), results[i].end()});
    }
    return verify(program, {}, inputs, outputs, options);
  }

  bool accepts(const Floats& result, const VerifyOptions& options = {}) const {
    return judge({result}, options).passed();
  }

  graph::Program program;
  std::vector<HostTensor> inputs;
};

/// Element i goes to lane i mod `lanes`, and the lanes fold by halving.
float sum_in_lanes(const Floats& terms, std::size_t lanes) {
  Floats sums(lanes);
  for (std::size_t i = 0; i < terms.size(); ++i) sums[i % lanes] += terms[i];
  for (std::size_t half = lanes / 2; half > 0; half /= 2) {
    for (std::size_t j = 0; j < half; ++j) sums[j] += sums[j + half];
  }
  return sums[0];
}

float stepped(float value, int ulps) {
  for (int i = 0; i < std::abs(ulps); ++i) value = std::nextafter(value, ulps * HUGE_VALF);
  return value;
}

TEST(Verifying, FailsASumOf65536ThatDropsOneTypicalElement) {
  for (const bool positive : {false, true}) {
    for (std::uint64_t seed = 0; seed < 4; ++seed) {
      Problem problem("input x: f32[65536]\ny = sum(x)\noutput y", seed);
      Floats x = problem.input(0);
      if (positive)
        std::transform(x.begin(), x.end(), x.begin(), [](float value) { return std::fabs(value); });
      problem.set_input(0, x);
      for (const std::size_t lanes : {256, 2048, 65536})
        EXPECT_TRUE(problem.accepts({sum_in_lanes(x, lanes)}));

      // One of the median magnitude.
      *std::find_if(x.begin(), x.end(),
                    [](float value) { return std::fabs(std::fabs(value) - 0.5F) < 0.01F; }) = 0;
      EXPECT_FALSE(problem.accepts({sum_in_lanes(x, 2048)}));
    }
  }
}

TEST(Verifying, AllowsALongChainOnlyWhereTheScheduleHasOne) {
  Problem problem("input x: f32[65536]\ny = sum(x)\noutput y");
  const Floats x(65536, 0.1F);
  problem.set_input(0, x);
  EXPECT_FALSE(problem.accepts({sum_in_lanes(x, 1)}));
  EXPECT_TRUE(problem.accepts({sum_in_lanes(x, 1)}, {.reduction_depths = {0, 65535}}));
}

TEST(Verifying, FailsALongSoftmaxThatWritesZeros) {
  for (const std::string dtype : {"f32", "bf16"}) {
    const Problem problem("input x: " + dtype + "[131072]\ny = softmax(x)\noutput y");
    Floats y = problem.input(0);
    const float peak = *std::max_element(y.begin(), y.end());
    for (float& value : y) value = std::exp(value - peak);
    const float total = sum_in_lanes(y, 2048);
    for (float& value : y) value /= total;
    EXPECT_TRUE(problem.accepts(y));
    EXPECT_EQ(problem.judge({Floats(y.size())}).outputs[0].mismatches, y.size());
  }
}

TEST(Verifying, FailsTwoOutputsThatAreSwapped) {
  const Problem problem("input x: f32[8, 100]\nv, m = var_mean(x, 1)\noutput v, m");
  std::vector<HostTensor> outputs = evaluate(problem.program, {}, problem.inputs);
  EXPECT_TRUE(verify(problem.program, {}, problem.inputs, outputs).passed());
  std::swap(outputs[0], outputs[1]);
  for (const OutputVerdict& output : verify(problem.program, {}, problem.inputs, outputs).outputs) {
    EXPECT_EQ(output.mismatches, 8) << output.name;
  }
}

TEST(Verifying, FailsAnOutputOfAnyDTypeThatWasNotWritten) {
  const Problem problem(
      "input x: f32[4]\na = bf16(x); b = i8(x); c = x > 0; d = f8e4m3(x); e = i64(x)\noutput x, a, b, c, d, "
      "e");
  for (const OutputVerdict& output : problem.judge({}).outputs)
    EXPECT_EQ(output.mismatches, 4) << output.name;
}

TEST(Verifying, AllowsEachOperationItsOwnErrorAndNoMore) {
  const auto tolerance = [](const std::string& expression, const VerifyOptions& options = {}) {
    Problem problem("input x: f32[1]\ny = " + expression + "\noutput y");
    problem.set_input(0, {0.3F});
    const auto ideal = static_cast<float>(evaluate(problem.program, {}, problem.inputs)[0].at(0).real());
    int ulps = 0;
    while (ulps < 100 && problem.accepts({stepped(ideal, ulps + 1)}, options)) ++ulps;
    return ulps;
  };
  EXPECT_EQ(tolerance("x + 1"), 0);
  EXPECT_EQ(tolerance("x / 3"), 0);  // a lone quotient is correctly rounded
  EXPECT_EQ(tolerance("-x / 3"), 4);
  EXPECT_EQ(tolerance("-x / 3", {.math = {.portable = true}}), 0);
  EXPECT_EQ(tolerance("exp(x)"), 4);
}

TEST(Verifying, AllowsAContractedProductOnlyWithFma) {
  Problem problem("input x: f32[1]\ny = x * x - 1\noutput y");
  const float x = 1 + 0x1p-12F;
  problem.set_input(0, {x});
  EXPECT_TRUE(problem.accepts({0x1p-11F}) && problem.accepts({0x1p-11F + 0x1p-24F}));
  EXPECT_TRUE(problem.accepts({0x1p-11F}, {.math = {.fma = false}}));
  EXPECT_FALSE(problem.accepts({0x1p-11F + 0x1p-24F}, {.math = {.fma = false}}));
}

TEST(Verifying, AllowsEitherSideOfADecisionOnlyWhereItIsClose) {
  Problem problem("input x: f32[2]\ny = where(exp(x) < 2, 10.0, 20.0)\noutput y");
  problem.set_input(0, {std::log(2.0F), 0.7F});
  EXPECT_TRUE(problem.accepts({10, 20}) && problem.accepts({20, 20}));
  EXPECT_FALSE(problem.accepts({15, 20}) || problem.accepts({10, 10}));
}

TEST(Verifying, TellsSignedZerosAndNaNsApart) {
  Problem problem("input x: f32[2]\ny = sqrt(x)\noutput y");
  problem.set_input(0, {-0.0F, -1});
  EXPECT_TRUE(problem.accepts({-0.0F, NAN}) && problem.accepts({-0.0F, -NAN}));
  EXPECT_FALSE(problem.accepts({0, NAN}) || problem.accepts({-0.0F, 0}));
}

TEST(Verifying, FailsAVarianceThatCancels) {
  Problem problem("input x: f32[256]\ny = var(x, correction=0)\noutput y");
  Floats x = problem.input(0);
  for (float& value : x) value += 3000;
  problem.set_input(0, x);
  const float mean = sum_in_lanes(x, 64) / 256;
  Floats squares = x;
  Floats deviations = x;
  for (float& value : squares) value *= value;
  for (float& value : deviations) value = (value - mean) * (value - mean);
  EXPECT_TRUE(problem.accepts({sum_in_lanes(deviations, 64) / 256}));
  EXPECT_FALSE(problem.accepts({sum_in_lanes(squares, 64) / 256 - mean * mean}));
}

TEST(Verifying, ShowsWhereResultsDiffer) {
  const Problem problem("y = reshape(iota(4, f32), [2, 2])\noutput y");
  EXPECT_EQ(to_string(problem.judge({{0, 1, 2, 3}})), "y: matches the reference (4 elements)\n");
  EXPECT_EQ(to_string(problem.judge({{0, 1.5, 9, 3}}, {.listed = 1})),
            "y: differs from the reference in 2 of 4 elements\n"
            "  first:\n"
            "    y[0, 1] is 1.5, expected 1\n"
            "  worst:\n"
            "    y[1, 0] is 9, expected 2\n");
}

TEST(Verifying, SaysWhenAnyResultWouldHavePassed) {
  Problem problem("input x: f32[1]\ny = 1 / (exp(x) - exp(x * 1))\noutput y");
  EXPECT_THAT(to_string(problem.judge({{5}})), HasSubstr("too ill-conditioned to judge"));
}

TEST(Verifying, RefusesTensorsOfTheWrongType) {
  const Problem problem("input x: f32[2]\noutput x");
  const std::vector<HostTensor> outputs{HostTensor::zeros(DType::F64, {2})};
  EXPECT_EQ(test::error_of([&] { verify(problem.program, {}, problem.inputs, outputs); }),
            "'x' must be f32[2], but is f64[2]");
}

}  // namespace
}  // namespace surefuse::reference
