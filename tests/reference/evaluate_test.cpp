// What the language's functions compute, against values worked out from their definitions.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "graph/binding.h"
#include "reference/random_inputs.h"
#include "reference/reference.h"
#include "support/format.h"
#include "testing/errors.h"
#include "text/parse.h"

namespace surefuse::reference {
namespace {

using ::testing::HasSubstr;

/// `m` is [[1, 2, 3], [4, 5, 6]], `r` is 0 to 5, and `v` is [-1.5, 0, 2].
HostTensor result_of(const std::string& expression) {
  const graph::Program program =
      text::parse("r = iota(6); m = f32(reshape(r + 1, [2, 3])); v = stack([-1.5, 0, 2])\ny = " + expression +
                  "\noutput y");
  return evaluate(program, {}, {})[0];
}

std::vector<double> values_of(const HostTensor& tensor) {
  std::vector<double> values(tensor.size());
  for (std::int64_t i = 0; i < tensor.size(); ++i) values[i] = tensor.at(i).real();
  return values;
}

std::string spelled(const HostTensor& tensor) {
  std::vector<std::string> elements(tensor.size());
  for (std::int64_t i = 0; i < tensor.size(); ++i) elements[i] = to_string(tensor.at(i));
  return join(elements, " ");
}

void expect_exactly(std::initializer_list<std::pair<const char*, const char*>> cases) {
  for (const auto& [expression, elements] : cases)
    EXPECT_EQ(spelled(result_of(expression)), elements) << expression;
}

// clang-format off
TEST(Evaluation, IntegersWrapAndDivideAsInNumPy) {
  expect_exactly({{"i8(127) + i8(1)", "-128"},           {"u8(3) - u8(4)", "255"},
                  {"(r - 3) // 2", "-2 -1 -1 0 0 1"},    {"(r - 3) % -2", "-1 0 -1 0 -1 0"},
                  {"trunc_divide(r - 3, 2)", "-1 -1 0 0 0 1"}, {"fmod(r - 3, 2)", "-1 0 -1 0 1 0"},
                  {"r // 0", "0 0 0 0 0 0"},             {"i32(2) ** (r - 1)", "0 1 2 4 8 16"},
                  {"i8(-64) >> i8(r * 2)", "-64 -16 -4 -1 -1 -1"}, {"u8(1) << u8(r + 5)", "32 64 128 0 0 0"},
                  {"sum(full([300], 1, u8))", "300"},    {"abs(i8(-128))", "-128"}});
}

TEST(Evaluation, FloatsKeepNaNsAndSignedZeros) {
  expect_exactly({{"maximum(v, nan)", "nan nan nan"},    {"minimum(v, -0.0)", "-1.5 -0 -0"},
                  {"relu(v / v)", "1 nan 1"},            {"round(m / 2)", "0 1 2 2 2 3"},
                  {"v // 0.4", "-4 0 4"},                {"v % -1", "-0.5 0 0"},
                  {"sign(v)", "-1 0 1"},                 {"signbit(-v)", "false true true"},
                  {"isinf(1 / v)", "false true false"},  {"isfinite(log(v))", "false false true"},
                  {"clamp(v, -1, 1)", "-1 0 1"},         {"lerp(v, 4, 0.5)", "1.25 2 3"},
                  {"v ** -2", "0.44444445 inf 0.25"},    {"copysign(3, v)", "-3 3 3"}});
}

TEST(Evaluation, CastsRoundOnceAndSaturate) {
  expect_exactly({{"i32(v * 2e9)", "-2147483648 0 2147483647"}, {"i64(f32(nan))", "0"},
                  {"bool(v)", "true false true"},        {"f32(bf16(f32(r) + 256))", "256 256 258 260 260 260"},
                  {"f32(f16(v * 4e4))", "-60000 0 inf"}, {"f32(f8e4m3(v * 300))", "-448 0 nan"},
                  {"bitcast(f32(1), i32)", "1065353216"}, {"bf16(256) + bf16(1) + bf16(1)", "256"},
                  {"sum(bf16(stack([256, 1, 1])))", "258"}, {"bf16(0.3) == 0.3", "true"}});
}

TEST(Evaluation, ViewsRearrangeAsInNumPy) {
  expect_exactly({{"transpose(m)", "1 4 2 5 3 6"},       {"m[::-1, 1:]", "5 6 2 3"},
                  {"flip(m, 1)", "3 2 1 6 5 4"},         {"m[:, [-1, 0]]", "3 1 6 4"},
                  {"m[r[:2], r[1:3]]", "2 6"},           {"index_select(m, 1, r[2::-2])", "3 1 6 4"},
                  {"gather(m, 1, r[1:3, None])", "2 6"}, {"pad(m, [[1, 0], [-1, 1]], 9)", "9 9 9 2 3 9 5 6 9"},
                  {"cat([m, m[:, :1]], 1)", "1 2 3 1 4 5 6 4"}, {"stack([v, v], 1)", "-1.5 -1.5 0 0 2 2"},
                  {"tril(m)", "1 0 0 4 5 0"},            {"triu(m, 1)", "0 2 3 0 0 6"},
                  {"expand(m[:, :1], [2, 2])", "1 1 4 4"}});
}

TEST(Evaluation, ReductionsCoverAnyAxesAndNoElements) {
  expect_exactly({{"sum(m, 0)", "5 7 9"},                {"prod(m, 1)", "6 120"},
                  {"mean(m)", "3.5"},                    {"cumsum(m, 1)", "1 3 6 4 9 15"},
                  {"var(m, 1)", "1 1"},                  {"std(m, 0, correction=0)", "1.5 1.5 1.5"},
                  {"welford(m)[1]", "17.5"},             {"welford(m, 1)[2]", "3 3"},
                  {"argmax(m % 3)", "1"},                {"argmin(sqrt(-v))", "2"},
                  {"max(v / v)", "nan"},                 {"all(m > 1, 1)", "false true"},
                  {"m @ v", "4.5 6"},                    {"transpose(m) @ m[:, :1]", "17 22 27"},
                  {"sum(m[:0], 0)", "0 0 0"},            {"prod(v[:0])", "1"},
                  {"mean(v[:0])", "nan"},                {"var(v[:1])", "nan"},
                  {"any(v[:0])", "false"},               {"logsumexp(v - inf)", "-inf"},
                  {"logsumexp(v[:0])", "-inf"},          {"softmax(m[:, :0])", ""}});
}
// clang-format on

TEST(Evaluation, CompositionsEqualTheirDefinitions) {
  const std::pair<const char*, const char*> kDefinitions[] = {
      {"sigmoid(x)", "exp(x) / (1 + exp(x))"},
      {"silu(x)", "x * exp(x) / (1 + exp(x))"},
      {"gelu(x)", "x / 2 * (1 + erf(x / sqrt(2)))"},
      {"gelu(x, approximate=tanh)",
       "x / 2 * (1 + tanh(sqrt(2 / 3.141592653589793) * (x + 0.044715 * x ** 3)))"},
      {"softplus(x, beta=2)", "log(1 + exp(2 * x)) / 2"},
      {"log_sigmoid(x)", "log(1 / (1 + exp(-x)))"},
      {"mish(x)", "x * tanh(log(1 + exp(x)))"},
      {"leaky_relu(x)", "maximum(x, 0.01 * x)"},
      {"elu(x, 2)", "where(x > 0, x, 2 * (exp(x) - 1))"},
      {"softmax(x)", "exp(x) / sum(exp(x))"},
      {"log_softmax(x)", "x - log(sum(exp(x)))"},
      {"logsumexp(x)", "log(sum(exp(x)))"},
      {"layer_norm(x, 2, x)", "(x - mean(x)) / sqrt(mean((x - mean(x)) ** 2) + 1e-5) * 2 + x"},
      {"rms_norm(x, x)", "x / sqrt(mean(x * x) + 1e-6) * x"}};
  for (const auto& [function, definition] : kDefinitions) {
    const graph::Program program = text::parse(
        formatted("x = iota(9, f64) * 0.7 - 3\ny = max(abs({} - ({})))\noutput y", function, definition));
    EXPECT_LT(evaluate(program, {}, {})[0].at(0).real(), 1e-14) << function;
  }
}

/// The positions that Python's `range(extent)[start:stop:step]` holds.
std::vector<double> python_slice(int extent, std::optional<int> start, std::optional<int> stop, int step) {
  const int low = step > 0 ? 0 : -1;
  const int high = extent + low;
  const auto clamped = [&](int bound) { return std::clamp(bound < 0 ? bound + extent : bound, low, high); };
  const int end = stop ? clamped(*stop) : step > 0 ? high : low;
  std::vector<double> positions;
  for (int i = start ? clamped(*start) : step > 0 ? low : high; step > 0 ? i < end : i > end; i += step) {
    positions.push_back(i);
  }
  return positions;
}

TEST(Evaluation, ASliceOfASymbolicAxisIsPythonsAtEverySize) {
  const std::optional<int> kBounds[] = {std::nullopt, -5, -2, -1, 0, 1, 3};
  const auto spell = [](std::optional<int> bound) { return bound ? std::to_string(*bound) : ""; };
  for (const std::optional<int> start : kBounds) {
    for (const std::optional<int> stop : kBounds) {
      for (const int step : {1, 2, -1, -3}) {
        const std::string source =
            formatted("symbol N\ny = iota(N)[{}:{}:{}]\noutput y", spell(start), spell(stop), step);
        const graph::Program program = text::parse(source);
        for (int extent = 0; extent < 8; ++extent) {
          const Extents symbols{extent};
          graph::check_requirements(program, symbols);
          ASSERT_EQ(values_of(evaluate(program, symbols, {})[0]), python_slice(extent, start, stop, step))
              << source << " at " << extent;
        }
      }
    }
  }
}

TEST(Evaluation, AnIndexOutOfRangeIsAnError) {
  EXPECT_THAT(test::error_of([] { result_of("v[r]"); }), HasSubstr("index"));
  EXPECT_THAT(test::error_of([] { result_of("index_select(v, 0, r[:1] - 1)"); }), HasSubstr("index"));
}

TEST(Evaluation, RandomNumbersHaveTheirDistributionsAndDependOnlyOnTheCounter) {
  EXPECT_EQ(result_of("philox(0, 0)").at(0).bits, 0x6627e8d5);  // the published answer for zeros
  EXPECT_EQ(spelled(result_of("rand([8], 1)[3:]")), spelled(result_of("rand([5], 1, offset=3)")));
  EXPECT_NE(spelled(result_of("rand([8], 1)")), spelled(result_of("rand([8], 2)")));
  EXPECT_LT(result_of("max(rand([10000], 1, dtype=bf16))").at(0).real(), 1);
  for (const char* dtype : {"f32", "f64"}) {
    const auto moments = [&](const char* function) {
      return values_of(result_of(formatted("stack(var_mean({}([10000], 1, dtype={})))", function, dtype)));
    };
    EXPECT_THAT(moments("rand"), ::testing::Pointwise(::testing::DoubleNear(0.01), {1.0 / 12, 0.5}));
    EXPECT_THAT(moments("randn"), ::testing::Pointwise(::testing::DoubleNear(0.05), {1.0, 0.0}));
  }
}

TEST(RandomInputs, DependOnTheSeedAndTheNameAndKeepIndicesInRange) {
  const graph::Program program =
      text::parse("input x: bf16[7]\ninput other: bf16[7]\ninput i: i32[500]\ny = x[i + 2]\noutput y");
  const std::vector<HostTensor> inputs = random_inputs(program, {});
  EXPECT_TRUE(inputs == random_inputs(program, {}));
  EXPECT_FALSE(inputs[0] == inputs[1] || inputs[0] == random_inputs(program, {}, {.seed = 1})[0]);
  const std::vector<double> indices = values_of(inputs[2]);
  EXPECT_EQ(*std::min_element(indices.begin(), indices.end()), 0);
  EXPECT_EQ(*std::max_element(indices.begin(), indices.end()), 4);
}

}  // namespace
}  // namespace surefuse::reference
