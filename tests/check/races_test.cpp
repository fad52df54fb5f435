// Races that cannot change a result pass, and their harmful neighbours fail.
#include "checking.h"
#include "support/format.h"

namespace surefuse::check {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Races : public Checking {
 protected:
  /// The body starts on line 3. `y` starts as a copy of `x`, and `flag` as zeros. Results are not judged.
  CommandResult run(std::string_view body, const std::string& options) const {
    const std::string source = formatted(
        "__global__ void k(const float* x, float* y, int* flag, int n) {{\n"
        "  const int t = threadIdx.x; __shared__ float s[64];\n{}\n}}\n",
        body);
    return check(
        source, "input x: f32[N]\ny = copy(x)\noutput y\n",
        "--dim N=40 --block 64 --args x,y=x,scratch:4,N --allow wrong-result --input-kinds small " + options);
  }

  /// The body tests the constant FAULTY.
  void expect_twins(std::string_view body, const std::string& options = "") const {
    EXPECT_THAT(run(body, options + " -DFAULTY=0"), Passes()) << body;
    EXPECT_THAT(run(body, options + " -DFAULTY=1"), FailsWith("(race)")) << body;
  }
};

TEST_F(Races, AReadWhoseValueIsDroppedIsHarmlessBeforeTheWriteOrAfterIt) {
  expect_twins(
      "const float v = y[min(t, n - 1)]; if (t < n) y[t] = v + 1; else if (FAULTY && t == 63) *flag = v > "
      "0;");
  expect_twins(
      "const float v = y[t < n ? t : 0]; if (t < n) y[t] = v + 1; else if (FAULTY && t == 63) *flag = v > "
      "0;");
}

TEST_F(Races, AReadThatIsUsedIsNotHiddenByALaterOneThatIsDropped) {
  expect_twins(R"(
    float first = 0, second;
    if (t < 32) {
      asm volatile("ld.f32 %0, [%1];" : "=f"(first) : "l"(y));
      asm volatile("ld.f32 %0, [%1];" : "=f"(second) : "l"(y));
    }
    if (FAULTY && t == 0) y[1] = first;
    if (t == 32) y[0] = 5;)");
}

TEST_F(Races, ThreadsMayStoreOneValue) {
  expect_twins("if (x[t % n] > 0) *flag = FAULTY ? 1 + blockIdx.x : 1; ", "--grid 3");
  expect_twins("*(volatile float*)s = n + FAULTY * (t / 32); if (t < n) y[t] = *(volatile float*)s;");
  EXPECT_THAT(run("if (t == 0) y[0] = *flag; if (t % 32 == 0) *(volatile int*)flag = 1;", ""),
              FailsWith("race"));
}

TEST_F(Races, AVolatileWordMayBePolledButOrdersNothingElse) {
  expect_twins(R"(
    volatile int* word = flag;
    int seen;
    if (t == 32) y[1] = 2, *word = 7;
    if (t == 0) {
      do seen = *word; while (seen == 0);
      y[0] = FAULTY ? y[1] : seen;
    })");
}

TEST_F(Races, LanesMayStoreTheirOwnRoundingsOfOneReduction) {
  expect_twins(R"(
    float v = x[t % n];
    for (int d = FAULTY ? 8 : 16; d > 0; d /= 2) v = fmaf(v, 1.0000001f, __shfl_xor_sync(~0u, v, d));
    s[t / 32] = v;
    __syncthreads();
    if (t < n) y[t] = s[t % 2];)");
}

TEST_F(Races, OneThatOnlyOtherInputsCauseIsFound) {
  constexpr const char* kBody = "if (x[t % n] > 1) *flag += 1;";
  EXPECT_THAT(run(kBody, ""), Passes());
  EXPECT_THAT(run(kBody, "--input-kinds small,wide"),
              AllOf(FailsWith("(race)"), FailsWith("failed on wide inputs")));
}

TEST_F(Races, OfKindsThatRunSideBySideTheFirstThatFailsIsReported) {
  EXPECT_THAT(run("if (fabsf(x[t % n]) > 100) *flag += 1;",
                  "--input-kinds small,wide,negative,offset,negative-offset"),
              AllOf(FailsWith("(race)"), FailsWith("failed on offset inputs")));
}

TEST_F(Races, AFindingCanBeAllowedByItsKindOrItsLine) {
  constexpr const char* kBody = R"(s[t] = x[t % n]; __syncthreads(); volatile float* v = s;
    if (t < 32) for (int d = 32; d > 0; d /= 2) v[t] += v[t + d];
    if (t == 0) y[0] = s[0];)";
  EXPECT_THAT(run(kBody, ""), FailsWith("race"));
  const CommandResult allowed = run(kBody, "--allow race@k.cu:4");
  EXPECT_THAT(allowed, Passes());
  EXPECT_THAT(allowed.out,
              AllOf(HasSubstr("race (allowed): "), HasSubstr("passed, with 1 allowed finding (race)")));
  EXPECT_THAT(run(kBody, "--allow race"), Passes());
  for (const char* other : {"race@k.cu:3", "race@not_k.cu:4", "barrier"})
    EXPECT_THAT(run(kBody, formatted("--allow {}", other)), FailsWith("FAILED: 1 finding (race)")) << other;
  EXPECT_THAT(run(kBody, "--allow races"), IsRefusedWith("did you mean 'race'"));
  EXPECT_THAT(run(kBody, "--allow race@k.cu"), IsRefusedWith("KIND@FILE:LINE"));
}

TEST_F(Races, ThePageDrawsSharedMemoryWithBothLines) {
  run("s[t] = x[t % n];\nif (t < n) y[t] = s[63 - t];", "--html " + folder_ / "page.html");
  const std::string page = read_file(folder_ / "page.html");
  const std::string card = page.substr(page.find("<div class=\"card faulty\">"));
  EXPECT_THAT(card, AllOf(HasSubstr("<b>s</b> 256 bytes of shared memory"), HasSubstr("<path class=\"race\""),
                          HasSubstr("<pre>s[t] = x[t % n];</pre>"), HasSubstr("y[t] = s[63 - t];</pre>")));
}

TEST_F(Races, WithNothingButZerosEqualStoresOfLoadedValuesStillRace) {
  const auto verdict = [&](std::string_view value) {
    const std::string source = formatted("__global__ void k(int* x, int* y) {{ *y = {}; }}", value);
    return test::run_surefuse({"check", save("k.cu", source), "--args", "scratch:128,scratch:4", "--json"});
  };
  EXPECT_THAT(verdict("1"), Passes());
  EXPECT_THAT(kinds(verdict("x[threadIdx.x]")), ElementsAre("race"));
}

}  // namespace
}  // namespace surefuse::check
