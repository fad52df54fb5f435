// Loads in a pattern along the vector, arithmetic on coordinates, and work that inlining would repeat.
#include <gmock/gmock.h>

#include <set>

#include "emit/emit.h"
#include "support/format.h"
#include "testing/devices.h"
#include "testing/lowering.h"
#include "testing/run_program.h"

namespace surefuse::test {
namespace {

using ir::Opcode;

using Windows = OnEachDevice;
SUREFUSE_ON_EACH_DEVICE(Windows);

// Of an x with 48 columns.
constexpr const char* kWindows[] = {
    "p = pad(x, [[1, 1], [1, 1]], 3)\ny = maximum(maximum(p[:-2, :-2:2], p[1:-1, 1:-1:2]), p[2:, 2::2])",
    "y = x[:, ::-1]",
    "y = x[:, 1::3]",
    ("p = pad(x, [[0, 0], [2, 0]], 3)\n"
     "y = maximum(maximum(p[:, :-2:4], p[:, 1:-1:4]), maximum(p[:, 2::4], p[:, 3::4]))"),
    ("p = pad(x, [[0, 0], [1, 0]], 3)\n"
     "y = maximum(maximum(p[:, :-1:8], p[:, 1::8]), maximum(p[:, 2::8], p[:, 3::8]))"),
    "y = cat([x[:, 43:], x[:, :43]], 1)",
    "y = pad(reshape(expand(x[:, :, None], [M, 48, 2]), [M, 96]), [[0, 0], [3, -3]])",
    "y = pad(reshape(pad(x[:, :, None], [[0, 0], [0, 0], [0, 1]]), [M, 96]), [[0, 0], [1, -1]])",
    "y = x[:, 47 - abs(47 - abs(iota(56) - 4))]",
    "y = x[:, (iota(48) * 2 + 5) % 48]"};

std::string window_program(std::string_view dtype, std::string_view body) {
  return formatted("input x: {}[M, 48]\n{}\noutput y", dtype, body);
}

int count_gathers(const ir::Kernel& kernel) {
  return static_cast<int>(std::ranges::count_if(kernel.instructions, [&](const ir::Instruction& each) {
    return each.opcode == Opcode::Load && kernel[each.operands[0]].type.lanes > 1;
  }));
}

TEST_P(Windows, VerifyAtEachWidthOfElement) {
  for (const char* body : kWindows) {
    for (const char* dtype : {"u8", "bf16", "f32", "f64"})
      EXPECT_TRUE(verifies(shared_device(), window_program(dtype, body), {.dims = {{"M", 5}}}))
          << dtype << body;
  }
}

TEST_P(Windows, ReadNothingOutsideATensorThatEndsWithinAVector) {
  const char* text = "input x: bf16[3, 31]\ny = x[:, ::2]\noutput y";
  EXPECT_TRUE(verifies(shared_device(), text, {.input_layouts = {{"x", {.strides = {32, 1}}}}}));
  EXPECT_TRUE(verifies(shared_device(), text, {.input_layouts = {{"x", {.strides = {-32, 1}}}}}));
}

TEST_P(Windows, GathersVerifyWhetherTheirLanesLieNearOrFar) {
  for (const char* dtype : {"i8", "bf16", "f32"}) {
    const std::string text = formatted(
        "input x: {}[3, 99]\ni = iota(70)\ny = x[:, minimum(i * i // 24, 98)]\nz = x[:, 98 - i * 7 // "
        "5]\noutput y, z",
        dtype);
    EXPECT_TRUE(verifies(shared_device(), text, {})) << dtype;
  }
}

TEST_P(Windows, TapsInAnotherLayoutAreCombinedBeforeTheyAreTransposed) {
  const char* text =
      "input x: f32[70, 50]\ninput w: f32[50]\ninput r: f32[50, 70]\np = pad(x, [[1, 1], [0, 0]])\n"
      "y = permute((p[:-2] + p[1:-1] + p[2:]) * w, [1, 0]) + r\noutput y";
  EXPECT_TRUE(verifies(shared_device(), text, {}));
  const lower::LoweredProgram program = lowered(text);
  EXPECT_EQ(std::ranges::count(program.launches[0].kernel->buffers, ir::Space::Shared, &ir::Buffer::space),
            1);
}

TEST_P(Windows, AChainOfLongFunctionsCallsThem) {
  const char* text = "input x: f32[999]\ny = pow(abs(tan(cos(sin(cos(sin(x * 1e5)))))), x)\noutput y";
  EXPECT_TRUE(verifies(shared_device(), text, {}));
  const lower::LoweredProgram program = lowered(text);
  EXPECT_THAT(emit::source(*program.launches[0].kernel, plan::find_target("sm_90")),
              ::testing::HasSubstr("outlined_sin("));
}

TEST(WindowLoads, TapsFlipsAndUpsamplingLoadWholeVectors) {
  for (const char* body : std::span(kWindows).first(7)) {
    for (const char* target : {"sm_90", "cpu"}) {
      const lower::LoweredProgram program = lowered(window_program("bf16", body), {{"M", 64}}, target);
      EXPECT_EQ(count_gathers(*program.launches[0].kernel), 0) << body << " on " << target;
    }
  }
}

TEST(WindowLoads, AnIndexThatIsComputedFromCoordinatesNeedsNoCheck) {
  for (const char* body : std::span(kWindows).last(2))
    EXPECT_FALSE(uses(lowered(window_program("f32", body), {{"M", 64}}), Opcode::Fault)) << body;
  EXPECT_TRUE(uses(lowered(window_program("f32", "y = x[:, iota(48) + 1]"), {{"M", 64}}), Opcode::Fault));
}

TEST_P(Windows, ArithmeticOnCoordinatesRoundsAndWrapsAsOnData) {
  EXPECT_TRUE(verifies(shared_device(), R"(input x: i64[N]
i = iota(N)
a = (i - 7) // 3 + (i - 7) % 4 + (i + 2) // N - trunc_divide(5 - i, 2) + fmod(i, -3) + x
b = i * 6364136223846793005 + 1442695040888963407
c = where((i < 9) & (3 <= i), i32(i) * 400000000, i32(minimum(i, 4)))
output a, b, c)",
                       {.dims = {{"N", 37}}}));
}

TEST_P(Windows, ArithmeticOnAColumnDoesNotGrowWithTheRows) {
  // Times its position in the whole tensor, each factor would overflow.
  for (const char* result : {"where((i * 100001 + 95) // 96 - i * 100001 // 96 < 1043, x, 0)",
                             "where(i * 100001 % 3 < 1, x, 0)", "x + f32(i * 100001 % 48)"}) {
    for (const char* rows : {"1000", "M"}) {
      const std::string text = formatted(
          "input x: f32[{}, 96]\ninput unused: f32[M]\ni = iota(96)\ny = {}\noutput y", rows, result);
      EXPECT_TRUE(verifies(shared_device(), text, {.dims = {{"M", 1000}}}))
          << result << " in " << rows << " rows";
    }
  }
}

TEST(RepeatedWork, ACostlyBroadcastOperandIsStoredWhereThatPaysForALaunch) {
  const auto launches = [](const char* function, std::int64_t rows, const char* target) {
    const std::string text =
        formatted("input x: f32[M, 64, 32]\ninput g: f32[64]\ny = x * {}(g)[:, None]\noutput y", function);
    return lowered(text, {{"M", rows}}, target).launches.size();
  };
  EXPECT_EQ(launches("sin", 8192, "sm_90"), 2);
  EXPECT_EQ(launches("sin", 64, "sm_90"), 1);
  EXPECT_EQ(launches("sin", 64, "cpu"), 2);
  EXPECT_EQ(launches("square", 8192, "cpu"), 1);
}

TEST(RepeatedWork, ALongChainOfFunctionsIsSeveralKernelsOfWhichMostAreOne) {
  std::string text = "input _0: f32[4096]\n";
  for (int i = 0; i < 400; ++i) text += formatted("_{} = sin(_{})\n", i + 1, i);
  std::set<const ir::Kernel*> kernels;
  const lower::LoweredProgram program = lowered(text + "output _400");
  for (const lower::Launch& launch : program.launches) kernels.insert(launch.kernel.get());
  EXPECT_GE(program.launches.size(), 16);
  EXPECT_LE(kernels.size(), 3);
}

}  // namespace
}  // namespace surefuse::test
