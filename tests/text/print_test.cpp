// Printing a program and parsing it again gives the same program.
#include "text/print.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "graph/functions.h"
#include "graph/verify.h"
#include "support/files.h"
#include "support/format.h"
#include "surefuse/error.h"
#include "text/parse.h"

namespace surefuse::text {
namespace {

using ::testing::HasSubstr;

void expect_round_trip(const graph::Program& program) {
  graph::verify(program);
  const std::string printed = print(program);
  SCOPED_TRACE(printed);
  const graph::Program again = parse(printed);
  EXPECT_TRUE(again.nodes == program.nodes) << print(again);
  EXPECT_TRUE(again.inputs == program.inputs && again.outputs == program.outputs);
  EXPECT_TRUE(again.names == program.names);
  EXPECT_EQ(print(again), printed);
}

TEST(Printing, SpellsOutPrimitivesAndKeepsNames) {
  EXPECT_EQ(print(parse("input x: bf16[M, 2 * N]\nscalar a: f32\ny = x[:, N:] * a + 0.5\noutput y")),
            "version 2\n"
            "symbol M, N\n"
            "\n"
            "input x: bf16[M, 2 * N]\n"
            "scalar a: f32\n"
            "$2 = slice(x, starts=[0, N], steps=[1, 1], shape=[M, N])\n"
            "$3 = f32($2)\n"
            "$4 = $3 * a\n"
            "$5 = bf16($4)\n"
            "$6 = f32($5)\n"
            "$8 = $6 + f32(0.5)\n"
            "y = bf16($8)\n"
            "\n"
            "output y\n");
}

TEST(Printing, KeepsEveryExampleAndWorkload) {
  int programs = 0;
  for (const std::string folder : {"examples/programs", "benchmarks/workloads"}) {
    for (const std::string& name : list_folder(folder)) {
      if (!name.ends_with(".fuse")) continue;
      expect_round_trip(parse(read_file(formatted("{}/{}", folder, name)), name));
      ++programs;
    }
  }
  EXPECT_GE(programs, 25);
}

TEST(Printing, KeepsTheBitsOfEveryConstant) {
  for (const char* constant :
       {"f32(0.1)", "f64(0.1)", "f32(-0.0)", "f32(1e-45)", "f64(5e-324)", "f32(3.4028235e38)", "bf16(0.3)",
        "f16(-inf)", "f64(nan)", "f8e4m3(448)", "f8e5m2(nan)", "from_bits(0xffc00001, f32)",
        "from_bits(0x7ff0000000000001, f64)", "from_bits(0xff, f8e4m3)", "i64(-9223372036854775808)",
        "u8(255)", "i8(-128)", "true", "f32(16777217)"}) {
    expect_round_trip(parse(formatted("y = {}\noutput y", constant)));
  }
}

TEST(Printing, KeepsAliasesRepeatedOutputsAndUnusedValues) {
  expect_round_trip(parse(R"(
    input x: f32[N]
    scalar unused: i8
    a = x
    b = exp(x)
    dead = b + 1
    c = exp(x)
    _, at = max_with_index(c)
    late = x
    output x, c, b, at, late)"));
}

TEST(Printing, KeepsValuesThatAreNamedLikeKeywordsAndFunctions) {
  expect_round_trip(parse(R"(
    input input: f32[min, max]
    scalar version: f32
    output = input * version
    sum = sum(output, axes=1)
    f32, schedule = var_mean(sum)
    slice = input[1:]
    output output, f32, schedule, slice)"));
}

TEST(Printing, KeepsRequirementsAndSchedules) {
  const graph::Program program = parse(R"(
    input x: f32[M, N]
    require N % 4 == 0, "rows are whole vectors"
    a = copy(x)
    y = sum(a, axes=1)
    output y
    schedule {
      y.split(1, 4); y.merge(0); y.reorder([1, 0])
      partial = y.rfactor([1])
      partial.parallelize(-1, vectorize)
      a.cache(shared)
      a.compute_at(y, 1, most_inlined)
    })");
  expect_round_trip(program);
  EXPECT_THAT(print(program), HasSubstr("\"rows are whole vectors\""));
  EXPECT_THAT(print(program),
              HasSubstr("  partial = y.rfactor([1])\n  partial.parallelize(-1, vectorize)\n"));
}

/// Most random calls are refused, so each function is tried until it has been accepted several times.
TEST(Printing, KeepsRandomCallsOfEveryFunction) {
  const std::string inputs =
      "input a: f32[M, N]\ninput b: bf16[N]\ninput c: i32[M, N]\ninput d: bool[M, 1]\ninput e: f64[]\n"
      "input u: u8[N, 4]\ninput q: f8e4m3[M, N]\ninput h: f16[1, 1, 1, M, N]\nscalar s: f32\nscalar k: i64\n";
  const std::vector<std::string> tensors{"a", "b", "c", "d", "e",   "u", "q",
                                         "h", "s", "k", "2", "0.5", "N", "true"};
  const std::vector<std::string> others{"0",      "1",      "-1",     "[0]",       "[1, 0]",
                                        "[M, N]", "[N, M]", "[1, 1]", "[0, 0]",    "[M * N]",
                                        "[a, a]", "[c, k]", "true",   "[2, M, N]", "[[1, N], [0, -1]]"};
  const std::vector<std::string> words{"f32", "f64", "bf16", "i16", "i32", "tanh", "forward"};
  std::mt19937 random(1);
  const auto pick = [&](const std::vector<std::string>& list) { return list[random() % list.size()]; };
  for (const graph::Function& function : graph::functions()) {
    int accepted = 0;
    for (int attempt = 0; attempt < 20000 && accepted < 12; ++attempt) {
      std::vector<std::string> arguments;
      for (const graph::Function::Parameter& parameter : function.parameters) {
        if (parameter.fallback && random() % 2 == 0) break;
        const bool is_tensor = random() % 8 < (parameter.name == "x" ? 8U : 4U);
        // Attention needs three tensors that fit each other.
        const bool repeats = function.name != "topk" && (parameter.name == "k" || parameter.name == "v");
        arguments.push_back(repeats && !arguments.empty() ? arguments.back()
                                                          : pick(parameter.takes_word ? words
                                                                 : is_tensor          ? tensors
                                                                                      : others));
      }
      const char* result = attempt % 2 == 0 ? "" : "[0]";  // for those that give a list
      graph::Program program;
      try {
        program = parse(
            formatted("{}y = {}({}){}\noutput y", inputs, function.name, join(arguments, ", "), result));
      } catch (const Error&) {
        continue;
      }
      expect_round_trip(program);
      ASSERT_FALSE(HasFailure()) << function.name << "(" << join(arguments, ", ") << ")";
      ++accepted;
    }
    EXPECT_GT(accepted, 0) << function.name;
  }
}

}  // namespace
}  // namespace surefuse::text
