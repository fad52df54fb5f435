// Mistakes that small inputs hide must be found, and rounding must not be taken for one.
#include "check/compile.h"
#include "checking.h"
#include "support/format.h"

namespace surefuse::check {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;

struct Mistake {
  const char* kernel;
  const char* dtype;
  const char* spec;
};

constexpr const char* kGelu = "0.5 * v * (1 + tanh(0.79788456 * (v + 0.044715 * v * v * v)))";
constexpr const char* kNorm =
    "(v - mean(v, axes=1, keepdims=true)) * rsqrt(var(v, axes=1, correction=0, keepdims=true) + 1e-5)";

constexpr Mistake kMistakes[] = {
    {"gelu_without_tanh", "bf16", "gelu(v)"},
    {"gelu_without_cube", "f32", kGelu},
    {"no_clamp", "f32", "clamp(v, -1, 1)"},
    {"relu6_without_top", "bf16", "clamp(v, 0, 6)"},
    {"hardswish_without_floor", "f32", "v * clamp(v + 3, 0, 6) / 6"},
    {"sigmoid_that_overflows", "f32", "sigmoid(v)"},
    {"softplus_that_overflows", "f32", "softplus(v)"},
    {"tanh_that_overflows", "f32", "tanh(v)"},
    {"silu_by_a_line", "bf16", "silu(v)"},
    {"no_soft_cap", "f32", "30 * tanh(v / 30)"},
    {"huber_that_stays_square", "f32", "where(abs(v) > 1, abs(v) - 0.5, v * v / 2)"},
    {"step_at_zero", "f32", "f32(v > 0)"},
    {"softmax_without_maximum", "bf16", "softmax(v, axes=1)"},
    {"softmax_from_zero", "f32", "softmax(v, axes=1)"},
    {"logsumexp_without_maximum", "f32", "logsumexp(v, axes=1)"},
    {"maximum_from_zero", "f32", "max(v, axes=1)"},
    {"minimum_from_a_hundred", "f32", "min(v, axes=1)"},
    {"argmax_of_the_last", "f32", "argmax(v, axes=1)"},
    {"norm_in_one_pass", "f32", kNorm},
    {"norm_without_epsilon", "bf16", kNorm},
    {"rms_with_epsilon_outside", "f32", "v * rsqrt(mean(v * v, axes=1, keepdims=true) + 1e-6)"},
    {"variance_without_mean", "bf16", "var(v, axes=1, correction=0)"},
};

class Mathematics : public Checking {
 protected:
  void compile(bool planted) {
    Source source{"tests/check/kernels/mathematics.cu"};
    source.text = read_file(source.name);
    source.definitions = {formatted("PLANTED={}", int{planted})};
    ptx_ = compile_to_ptx(source, "sm_90", Build::Optimized);
  }

  CommandResult run(const Mistake& mistake, const std::string& options) const {
    const bool is_narrow = mistake.dtype == std::string_view("bf16");
    const std::string spec = formatted("input x: {}[M, N]\nv = f32(x)\ny = {}({})\noutput y\n", mistake.dtype,
                                       is_narrow ? "bf16" : "copy", mistake.spec);
    return check(ptx_, spec, formatted("--kernel {} --dim M=4,N=300 --grid 4 {}", mistake.kernel, options),
                 "k.ptx");
  }

 private:
  std::string ptx_;
};

TEST_F(Mathematics, SoundKernelsPassOnEveryKindOfInput) {
  compile(false);
  for (const Mistake& mistake : kMistakes) EXPECT_THAT(run(mistake, ""), Passes()) << mistake.kernel;
}

TEST_F(Mathematics, EachMistakeIsFoundAndTheReportSaysHowToRepeatIt) {
  compile(true);
  for (const Mistake& mistake : kMistakes) {
    const CommandResult result = run(mistake, "--seed 3");
    EXPECT_THAT(result, FailsWith("wrong-result")) << mistake.kernel;
    const std::size_t begin = result.out.find("--input-kinds");
    if (begin == std::string::npos) continue;
    EXPECT_EQ(run(mistake, result.out.substr(begin, result.out.find(',', begin) - begin)).out, result.out);
  }
  EXPECT_THAT(run(kMistakes[2], ""),
              AllOf(FailsWith("on wide inputs"), FailsWith("--input-kinds wide --seed 0")));
  EXPECT_THAT(run(kMistakes[2], "--input-kinds small"), Passes());
  EXPECT_THAT(run(kMistakes[2], "--input-kinds wild"), IsRefusedWith("'wild' is no kind of input"));
}

TEST_F(Mathematics, ASpecThatIsNaNNearlyEverywhereProvesNothing) {
  constexpr const char* kSource =
      "__global__ void k(const float* x, float* y) { y[threadIdx.x] = logf(x[threadIdx.x] - 1); }";
  const auto spec = [](const char* value) {
    return formatted("input x: f32[32]\ny = {}\noutput y\n", value);
  };
  EXPECT_THAT(check(kSource, spec("log(x - 1)"), ""), Passes());
  EXPECT_THAT(check(kSource, spec("log(x - 1)"), "--input-kinds small"), FailsWith("NaN nearly everywhere"));
  EXPECT_THAT(check(kSource, spec("sqrt(-1 - x * x)"), ""), FailsWith("NaN nearly everywhere"));
}

TEST_F(Mathematics, AVariableThatWasNeverSetIsFollowed) {
  constexpr const char* kSource = R"(__global__ void k(const float* x, float* y, int n) {
    float top, spare;
    for (int i = 0; i < n; ++i) {
      top = i == FIRST ? x[0] : fmaxf(top, x[i]);
      if (i == n) spare = top;
    }
    *y = n < 0 ? spare : top;
  })";
  constexpr const char* kSpec = "input x: f32[N]\ny = max(x)\noutput y\n";
  EXPECT_THAT(check(kSource, kSpec, "--dim N=9 --block 1 -DFIRST=0"), Passes());
  EXPECT_THAT(kinds(check(kSource, kSpec, "--dim N=9 --block 1 -DFIRST=n --json")),
              ElementsAre("uninitialized"));
}

TEST_F(Mathematics, AWorkspaceCanStartUnwritten) {
  constexpr const char* kSource = R"(__global__ void k(const float* x, float* y, float* work) {
    work[threadIdx.x] += x[threadIdx.x];
    y[threadIdx.x] = work[threadIdx.x];
  })";
  constexpr const char* kSpec = "input x: f32[32]\ny = copy(x)\noutput y\n";
  EXPECT_THAT(check(kSource, kSpec, "--args x,y,scratch:128"), Passes());
  EXPECT_THAT(check(kSource, kSpec, "--args x,y,scratch:128:unwritten"),
              FailsWith("which nothing has written"));
}

}  // namespace
}  // namespace surefuse::check
