// Symbolic sizes: their algebra, and how a call's shapes give the symbols their values.
#include "graph/expr.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <limits>
#include <random>

#include "graph/binding.h"
#include "support/integers.h"
#include "testing/errors.h"
#include "text/parse.h"

namespace surefuse::graph {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

const Expr kM = Expr::symbol(0);
const Expr kN = Expr::symbol(1);

std::string spelled(const Expr& size) {
  return to_string(size, [](Variable symbol) { return std::string(1, "MN"[symbol.id]); });
}

TEST(Sizes, EqualPolynomialsCompareEqual) {
  EXPECT_EQ((kM + 1) * (kM - 1), kM * kM - 1);
  EXPECT_EQ(floor_div(6 * kM * kN + 4 * kN, 2 * kN), 3 * kM + 2);
  EXPECT_EQ(floor_div(floor_div(kM, 2), 3), floor_div(kM, 6));
  EXPECT_EQ(floor_div(kM, kN) * kN + floor_mod(kM, kN), kM);
  EXPECT_EQ(minimum(kM, kM + kN), kM);
  EXPECT_EQ(maximum(floor_div(kM, 2), kM), kM);
  EXPECT_NE(floor_div(kM, 2) * 2, kM);
  EXPECT_EQ(exact_div(kM + 1, 2), std::nullopt);
}

TEST(Sizes, AnOverflowIsAnError) {
  EXPECT_THROW(kM * (std::int64_t{1} << 62) * 2, Error);
  EXPECT_THROW(evaluate(kM * kM, std::array{std::int64_t{1} << 32}), Error);
  const Expr least = std::numeric_limits<std::int64_t>::min();
  EXPECT_THROW(floor_div(least, 1 - kM), Error);
  EXPECT_THROW(evaluate(floor_div(least, kM * kM - 1), std::array{std::int64_t{0}}), Error);
}

/// An expression, and its value when worked out with no simplification.
struct Sample {
  Expr size;
  std::int64_t value;
};

Sample random_size(std::mt19937& random, std::span<const std::int64_t> symbols, int depth) {
  if (depth == 0) {
    const int choice = static_cast<int>(random() % 10);
    return choice < 5 ? Sample{Expr::symbol(choice % 2), symbols[choice % 2]}
                      : Sample{choice - 5, choice - 5};
  }
  const Sample a = random_size(random, symbols, depth - 1);
  const Sample b = random_size(random, symbols, static_cast<int>(random() % depth));
  switch (random() % (b.value > 0 ? 8 : 5)) {
    case 0: return {a.size + b.size, a.value + b.value};
    case 1: return {a.size - b.size, a.value - b.value};
    case 2: return {a.size * b.size, a.value * b.value};
    case 3: return {minimum(a.size, b.size), std::min(a.value, b.value)};
    case 4: return {maximum(a.size, b.size), std::max(a.value, b.value)};
    case 5: return {floor_div(a.size, b.size), floor_quotient(a.value, b.value)};
    case 6: return {ceil_div(a.size, b.size), -floor_quotient(-a.value, b.value)};
    default: return {floor_mod(a.size, b.size), a.value - b.value * floor_quotient(a.value, b.value)};
  }
}

TEST(Sizes, SimplifyingPrintingAndParsingKeepTheValue) {
  std::mt19937 random(1);
  for (int i = 0; i < 10000; ++i) {
    const std::array<std::int64_t, 2> symbols{i % 7, i % 11};
    const Sample sample = random_size(random, symbols, 1 + i % 4);
    SCOPED_TRACE(spelled(sample.size) + " at " + std::to_string(i));
    ASSERT_EQ(evaluate(sample.size, symbols), sample.value);
    ASSERT_TRUE(sample.value >= 0 || !is_never_negative(sample.size));
    if (i % 5 != 0 || sample.size.constant()) continue;
    const Program program = text::parse("symbol M, N\ny = " + spelled(sample.size) + "\noutput y");
    ASSERT_EQ(evaluate(program.nodes[0].sizes.at(0), symbols), sample.value);
  }
}

using Extents = std::vector<std::int64_t>;

Extents solve(const std::string& source, const std::vector<Extents>& shapes) {
  const Program program = text::parse(source + "\noutput x", "p.fuse");
  SymbolBinder binder(program);
  for (std::size_t i = 0; i < shapes.size(); ++i) binder.match(program.inputs[i], shapes[i]);
  return binder.solve();
}

std::string refusal(const std::string& source, const std::vector<Extents>& shapes) {
  return test::error_of([&] { solve(source, shapes); });
}

TEST(Binding, SolvesForSymbolsInsideExtents) {
  EXPECT_THAT(solve("input x: f32[M, 2 * N + 1]", {{3, 9}}), ElementsAre(3, 4));
  EXPECT_THAT(solve("input x: f32[H * D]; input y: f32[D]", {{12}, {4}}), ElementsAre(3, 4));
  EXPECT_THAT(solve("input x: f32[N]; symbol K; y = reshape(x, [K, 4])", {{12}}), ElementsAre(12, 3));
  EXPECT_THAT(solve("input x: f32[M, N]", {{0, 1}}), ElementsAre(0, 1));
}

TEST(Binding, SaysWhichShapeIsWrongAndWhy) {
  EXPECT_THAT(refusal("input x: f32[M, N]", {{3}}), HasSubstr("its rank should be 2, not 1"));
  EXPECT_THAT(refusal("input x: f32[N]; input y: f32[N]", {{3}, {1}}),
              HasSubstr("'y' is f32[N], but was given the shape [1]: axis 0 should be 3 for N = 3"));
  EXPECT_THAT(refusal("input x: f32[2 * N]", {{7}}), HasSubstr("axis 0 is 2 * N, which cannot be 7"));
  EXPECT_THAT(refusal("input x: f32[M * N]", {{6}}), HasSubstr("the symbol M of p.fuse is unbound"));
  EXPECT_THAT(refusal("input x: f32[N]; y = reshape(x, [-1, 4])", {{6}}),
              HasSubstr("a reshape must keep the number of elements"));
  EXPECT_THAT(refusal("input x: f32[N]; y = x[3]", {{3}}), HasSubstr("the index 3 must be in range"));
  EXPECT_THAT(refusal("input x: f32[N]; y = max(x)", {{0}}), HasSubstr("needs at least one element"));
  EXPECT_THAT(refusal("input x: f32[N]; y = zeros([N - 2])", {{1}}), HasSubstr("cannot be negative"));
  EXPECT_THAT(refusal("input x: f32[N]; y = x[:, None] * x", {{1 << 30}}),
              HasSubstr("at most 2^59 elements"));
}

TEST(Binding, ADivisorWhoseSignIsOpenMustNotBeNegative) {
  for (const char* source :
       {"input x: f32[N]; y = max(7 // (N - 5), 0)", "input x: f32[N]; y = 7 % (N - 5)"}) {
    EXPECT_THAT(solve(source, {{6}}), ElementsAre(6));
    EXPECT_THAT(refusal(source, {{3}}), HasSubstr("cannot be negative, but 0 <= N - 5 does not hold"));
  }
  EXPECT_THAT(solve("input x: f32[N]; y = 7 // -N + N % -2", {{3}}), ElementsAre(3));
}

TEST(Binding, AMisspeltSymbolGetsASuggestion) {
  const Program program = text::parse("input x: f32[batch]\noutput x");
  EXPECT_THAT(test::error_of([&] { SymbolBinder(program).set("bacth", 1); }),
              HasSubstr("did you mean 'batch'?"));
}

}  // namespace
}  // namespace surefuse::graph
