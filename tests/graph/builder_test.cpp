// The types that operations give, and the C++ API against the language.
#include "graph/builder.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "graph/binding.h"
#include "graph/limits.h"
#include "graph/verify.h"
#include "support/format.h"
#include "surefuse/functions.h"
#include "testing/errors.h"
#include "text/parse.h"

namespace surefuse {
namespace {

using test::error_of;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string type_of(const std::string& expression) {
  const graph::Program program = text::parse(
      "input x: f32[M, N]; input h: bf16[N]; input g: f16[N]; input i: i32[M, 1]; input u: u8[N]\n"
      "input s: i8[N]; input p: bool[N]; input d: f64[]; input k: i64[]; input t: f32[2, 3, 4]\n"
      "scalar alpha: f64; scalar count: i64\n"
      "y = " +
      expression + "\noutput y");
  graph::verify(program);
  return spell_type(program, program.outputs[0].value);
}

using Types = std::initializer_list<std::pair<const char*, const char*>>;

void expect_types(Types types) {
  for (const auto& [expression, type] : types) EXPECT_EQ(type_of(expression), type) << expression;
}

// clang-format off
TEST(Typing, PromotionIsPyTorchs) {
  expect_types({{"h + g", "f32[N]"},       {"u + s", "i16[N]"},        {"i + h", "bf16[M, N]"},
                {"p + p", "bool[N]"},      {"p + 1", "i64[N]"},        {"p * 0.5", "f32[N]"},
                {"u + 1", "u8[N]"},        {"s * 0.5", "f32[N]"},      {"h * 0.5", "bf16[N]"},
                {"h * d", "bf16[N]"},      {"s * d", "f64[N]"},        {"s + k", "i8[N]"},
                {"h * alpha", "bf16[N]"},  {"s * alpha", "f32[N]"},    {"s + count", "i8[N]"},
                {"h / N", "bf16[N]"},      {"s / s", "f32[N]"},        {"s // s", "i8[N]"},
                {"exp(u)", "f32[N]"},      {"floor(s)", "i8[N]"},      {"h < x", "bool[M, N]"},
                {"where(p, h, 0)", "bf16[N]"}, {"where(p, 1, 0.5)", "f32[N]"}, {"cat([h, g])", "f32[2 * N]"},
                {"sum(p)", "i64[]"},       {"sum(h)", "bf16[]"},       {"max(s)", "i8[]"},
                {"cumsum(u, 0)", "i64[N]"}, {"argmax(h)", "i64[]"},    {"any(x)", "bool[]"}});
}

TEST(Typing, ShapesAreNumPys) {
  expect_types({{"sum(x, 1)", "f32[M]"},              {"sum(t, [0, -1], true)", "f32[1, 3, 1]"},
                {"sum(x, [])", "f32[M, N]"},          {"transpose(t)", "f32[2, 4, 3]"},
                {"permute(t, [2, 0, 1])", "f32[4, 2, 3]"}, {"reshape(x, [-1])", "f32[M * N]"},
                {"flatten(t, 1)", "f32[2, 12]"},      {"expand(i, [2, -1, N])", "i32[2, M, N]"},
                {"squeeze(i)", "i32[M]"},             {"stack([h, h], 1)", "bf16[N, 2]"},
                {"t[1, ..., None]", "f32[3, 4, 1]"},  {"t[:, ::2, -3:100]", "f32[2, 2, 3]"},
                {"t[:, 2:1]", "f32[2, 0, 4]"},        {"h[::-1]", "bf16[N]"},
                {"h[1:] - h[:-1]", "bf16[max(0, N - 1)]"}, {"h[::2]", "bf16[(N + 1) // 2]"},
                {"t[:, i]", "f32[2, M, 1, 4]"},       {"t[i, :, s]", "f32[M, N, 3]"},
                {"t[:, i, s]", "f32[2, M, N]"},       {"t[0, :, s]", "f32[N, 3]"},
                {"pad(x, [[1, 2], [0, -1]])", "f32[M + 3, N - 1]"}, {"x @ transpose(x)", "f32[M, M]"},
                {"t @ t[0, 0]", "f32[2, 3]"},         {"gather(x, 1, i)", "f32[M, 1]"}});
}
// clang-format on

TEST(Graphs, ShareEqualOperationsButNotCopies) {
  const graph::Program program =
      text::parse("input x: f32[N]\na = exp(x); b = exp(x); c = copy(x); d = copy(x)\noutput a, b, c, d");
  EXPECT_EQ(program.outputs[0].value, program.outputs[1].value);
  EXPECT_NE(program.outputs[2].value, program.outputs[3].value);
}

TEST(Graphs, TheVerifierRefusesABrokenOne) {
  const graph::Program good = text::parse("input x: f32[M, N]\ny = sum(exp(x), 1)\noutput y");
  const std::vector<void (*)(graph::Program&)> breakages{
      [](graph::Program& p) { p.nodes[1].operands[0] = 2; },
      [](graph::Program& p) { p.nodes[1].dtype = DType::F64; },
      [](graph::Program& p) { p.nodes[2].axes[0] = 0; }, [](graph::Program& p) { p.outputs[0].value = 3; }};
  for (const auto breakage : breakages) {
    graph::Program program = good;
    breakage(program);
    EXPECT_THROW(graph::verify(program), InternalError);
  }
}

TEST(Graphs, TheVerifierSeesThatTwoSidesOfACutMakeTheWhole) {
  graph::Program roll = text::parse("input x: f32[N]\ny = cat([x[1:], x[:1]])\noutput y");
  EXPECT_EQ(spell_type(roll, roll.outputs[0].value), "f32[N]");
  EXPECT_NO_THROW(graph::verify(roll));
  graph::Expr& extent = roll.nodes.back().shape[0];
  extent = maximum(extent, 1);
  EXPECT_THROW(graph::verify(roll), InternalError);
}

TEST(Graphs, HaveALimitOnOperations) {
  graph::Builder builder("p");
  const graph::Node copy{.op = graph::Op::Copy, .operands = {builder.scalar("x", DType::F32)}};
  for (int i = 1; i < graph::kMaxOperations; ++i) builder.add(copy);
  EXPECT_THAT(error_of([&] { builder.add(copy); }), HasSubstr("at most 1000000 primitive operations"));
}

class CppApi : public ::testing::Test {
 protected:
  /// Each value is built in turn, as is each expression: the two programs must be the same.
  void expect_same(const Tensor& value, const std::string& expression) {
    const std::string name = formatted("y{}", count_++);
    builder.output(name, value);
    source_ += formatted("{0} = {1}\noutput {0}\n", name, expression);
    ASSERT_EQ(builder.build().text(), Program::parse(source_).text()) << expression;
  }

  ProgramBuilder builder;
  const Size m = builder.symbol("M");
  const Size n = builder.symbol("N");
  const Tensor x = builder.input("x", DType::F32, {m, 2 * n});
  const Tensor i = builder.input("i", DType::I32, {m, 1});
  const Tensor alpha = builder.scalar("alpha", DType::F64);

 private:
  std::string source_ = "input x: f32[M, 2 * N]\ninput i: i32[M, 1]\nscalar alpha: f64\n";
  int count_ = 0;
};

#define EXPECT_SAME(expression) expect_same(expression, #expression)

TEST_F(CppApi, OperatorsMeanWhatTheyDoInAFile) {
  EXPECT_SAME(x + 1);
  EXPECT_SAME(0.5 - x);
  EXPECT_SAME(x * alpha);
  EXPECT_SAME(i / i);
  EXPECT_SAME(i % 3);
  EXPECT_SAME(((i & 1) | 2) ^ 3);
  EXPECT_SAME((-i << 1) >> 2);
  EXPECT_SAME(~(x == 0));
  EXPECT_SAME(x != i);
  EXPECT_SAME(x < i);
  EXPECT_SAME(x <= i);
  EXPECT_SAME(x > i);
  EXPECT_SAME(x >= i);
  expect_same(x / (n / 2 + n % 2), "x / (N // 2 + N % 2)");
}

TEST_F(CppApi, FunctionsMeanWhatTheyDoInAFile) {
  EXPECT_SAME(copy(abs(floor(ceil(round(sqrt(rsqrt(x))))))));
  EXPECT_SAME(exp(log(sin(cos(tanh(erf(x)))))));
  EXPECT_SAME(relu(sigmoid(silu(gelu(gelu(x), "tanh")))));
  EXPECT_SAME(pow(floor_divide(maximum(minimum(x, 1), i), 2), alpha));
  EXPECT_SAME(where(x > 0, x, 0.5));
  EXPECT_SAME(clamp(clamp(x, 0), -1, 1));
  EXPECT_SAME(sum(prod(mean(x, 1, true), 0)));
  EXPECT_SAME(max(min(x, -1)));
  EXPECT_SAME(argmax(argmin(x, 0)));
  EXPECT_SAME(any(all(x, 1), 0, true));
  EXPECT_SAME(var_mean(x, 1)[0]);
  EXPECT_SAME(welford(x)[2]);
  EXPECT_SAME(cumsum(softmax(layer_norm(rms_norm(x, i), i, x)), 0));
  EXPECT_SAME(matmul(x, transpose(x)));
  expect_same(permute(reshape(x, {m, 2, n}), {2, 0, 1}), "permute(reshape(x, [M, 2, N]), [2, 0, 1])");
  expect_same(cat({expand(i, {m, 3}), i}, 1), "cat([expand(i, [M, 3]), i], 1)");
  expect_same(sum(x, {0, 1}), "sum(x, [0, 1])");
  expect_same(sum(x, {0}), "sum(x, [0])");
  expect_same(x.astype(DType::BF16), "bf16(x)");
  expect_same(call("leaky_relu", {x}, {{"slope", 0.2}}), "leaky_relu(x, slope=0.2)");
  expect_same(call_all("min_with_index", {x, 1})[1], "min_with_index(x, 1)[1]");
  expect_same(builder.iota(4), "iota(4)");
  expect_same(builder.full({m, 2}, 1.5, DType::F16), "full([M, 2], 1.5, f16)");
  EXPECT_THAT(error_of([&] { call("var_mean", {x}); }), HasSubstr("call_all"));
}

TEST_F(CppApi, IndexingMeansWhatItDoesInAFile) {
  EXPECT_SAME(x[0]);
  EXPECT_SAME(x[i]);
  expect_same(x[{"...", Slice{.start = n}}], "x[..., N:]");
  expect_same(x[{Slice{.stop = 3, .step = -2}, Operand(), -1}], "x[:3:-2, None, -1]");
}

TEST_F(CppApi, ARefusedOperationLeavesNoTrace) {
  const Tensor other = builder.input("other", DType::BF16, {7, 1});
  builder.output("y", x);
  const std::string before = builder.build().text();
  EXPECT_THAT(error_of([&] { x + other; }), HasSubstr("cannot add f32[M, 2 * N] and bf16[7, 1]"));
  EXPECT_THAT(error_of([&] { x.named("two words"); }), HasSubstr("is not a name"));
  EXPECT_THAT(error_of([&] { builder.input("N", DType::F32, {}); }),
              HasSubstr("already the name of a symbol"));
  EXPECT_THAT(error_of([&] { x + ProgramBuilder().iota(1); }), HasSubstr("two different ProgramBuilders"));
  EXPECT_EQ(builder.build().text(), before);
}

TEST_F(CppApi, AProgramDescribesItsParameters) {
  builder.output("y", sum(x, 0));
  const Program program = builder.build();
  EXPECT_THAT(program.symbols(), ElementsAre("M", "N"));
  EXPECT_THAT(program.inputs()[0].shape, ElementsAre("M", "2 * N"));
  EXPECT_TRUE(program.inputs()[2].by_value && !program.inputs()[1].by_value);
  EXPECT_EQ(program.outputs()[0].name, "y");
  EXPECT_THAT(program.outputs()[0].shape, ElementsAre("2 * N"));
}

TEST_F(CppApi, AScheduleNamesItsTensorsAndSurvivesPrinting) {
  const Tensor square = x * x;
  const Tensor y = sum(square, 1);
  builder.output("y", y);
  const Tensor partial = y.split(1, 4).rfactor({1});
  square.compute_at(partial.parallelize(0, Parallel::Block), -1, Inlining::BestEffort);
  const std::string text = builder.build().text();
  EXPECT_THAT(text,
              HasSubstr("schedule {\n  y.split(1, 4)\n  partial1 = y.rfactor([1])\n"
                        "  partial1.parallelize(0, block)\n  t3.compute_at(partial1, -1, best_effort)\n}"));
  EXPECT_EQ(Program::parse(text).text(), text);
  EXPECT_THAT(error_of([&] { partial + 1; }), HasSubstr("can only be scheduled"));
}

TEST(CppValues, OutliveTheirBuilder) {
  const Tensor ramp = ProgramBuilder().iota(5);
  EXPECT_EQ((ramp * 2).shape()[0].constant(), 5);
}

}  // namespace
}  // namespace surefuse
