// What `surefuse check` concludes, and how it says so.
#include "checking.h"
#include "support/format.h"

namespace surefuse::check {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr const char* kAddTen = "input x: f32[N]\nz = x + 10\noutput z\n";
const std::string kTiled = "--dim N=200 --tile N=32 ";

/// The statement is on line 3.
std::string kernel_with(std::string_view statement) {
  return formatted(
      "__global__ void add(const float* x, float* z, int n) {{\n"
      "  const int i = blockIdx.x * blockDim.x + threadIdx.x;\n  {}\n}}\n",
      statement);
}

using Verdicts = Checking;

TEST_F(Verdicts, AKernelThatPassesGetsAShortReportUnlessTheLogIsAskedFor) {
  const std::string source = kernel_with("if (i < n) z[i] = x[i] + 10;");
  const CommandResult plain = check(source, kAddTen, kTiled);
  EXPECT_THAT(plain, Passes());
  EXPECT_THAT(plain.out, testing::EndsWith("on sim\nresults:  passed (200 elements)\naccesses: passed\n"));
  EXPECT_THAT(check(source, kAddTen, kTiled + "--log").out,
              AllOf(HasSubstr("add(x, z, N=200) on a grid of (7, 1, 1)"), HasSubstr("read x: 768..799\n")));
}

TEST_F(Verdicts, RightResultsDoNotExcuseAnOverrun) {
  const CommandResult result = check(kernel_with("z[i] = x[i] + 10;"), kAddTen, kTiled);
  EXPECT_THAT(result, FailsWith("results:  passed (200 elements)\naccesses: FAILED: 2 findings"));
  EXPECT_THAT(result.out, HasSubstr("block (6, 0, 0)\n    read x: 768..799, 800..895 (INVALID)"));
  EXPECT_THAT(result.out, HasSubstr("thread (8, 0, 0), at " + folder_ / "k.cu:3\n    | z[i] = x[i] + 10;"));
}

TEST_F(Verdicts, SoundAccessesDoNotExcuseAWrongResult) {
  const std::string source = kernel_with("if (i < n) z[i] = x[i] + (i == 70 ? 11 : 10);");
  const CommandResult result = check(source, kAddTen, kTiled);
  EXPECT_THAT(result, FailsWith("results:  FAILED: 1 of 200 elements wrong\naccesses: passed"));
  EXPECT_THAT(result.out, testing::ContainsRegex("\\[70\\][ .0-9]+<- wrong\n +\\[71\\][ .0-9]+\n"));
  EXPECT_THAT(kinds(check(source, kAddTen, kTiled + "--json")), ElementsAre("wrong-result"));
}

TEST_F(Verdicts, AFindingInJsonNamesItsBlockThreadArgumentOffsetAndLine) {
  const CommandResult result = check(kernel_with("z[i] = x[i % n] + 10;"), kAddTen, kTiled + "--json");
  const files::Json report = files::parse_json(result.out);
  ASSERT_EQ(report.at("findings").size(), 1);
  const files::Json& finding = report.at("findings").at(0);
  EXPECT_EQ(finding.at("kind").get<std::string>(), "out-of-bounds");
  EXPECT_EQ(finding.at("block").dump(), "[6,0,0]");
  EXPECT_EQ(finding.at("thread").dump(), "[8,0,0]");
  EXPECT_EQ(finding.at("argument").get<std::string>(), "z");
  EXPECT_EQ(finding.at("offset"), 800);
  EXPECT_EQ(finding.at("line"), 3);
  EXPECT_EQ(report.at("results").get<std::string>(), "passed");
  EXPECT_EQ(report.at("accesses").get<std::string>(), "failed");
}

TEST_F(Verdicts, AnOverrunThatTheOptimizerRemovesIsStillFound) {
  EXPECT_THAT(check(kernel_with("const float v = x[i]; if (i < n) z[i] = v + 10;"), kAddTen, kTiled),
              AllOf(FailsWith("offset 800 of x"), FailsWith("the optimizer happens to hide them")));
}

TEST_F(Verdicts, AnEarlyReturnThatTheOptimizerMergesWithTheEndSkipsNoBarrier) {
  const auto verdict = [&](std::string_view statements) {
    return check(kernel_with(statements), kAddTen, "--dim N=64 --block 64");
  };
  EXPECT_THAT(verdict("__shared__ float s[64]; if (i >= n - 8) { z[i] = x[i] + 10; return; }"
                      "s[i ^ 1] = x[i ^ 1]; __syncthreads(); z[i] = s[i] + 10;"),
              Passes());
  EXPECT_THAT(verdict("if (i < n - 8) __syncthreads(); z[i] = x[i] + 10;"),
              FailsWith("skipped this barrier"));
}

TEST_F(Verdicts, AKernelThatStopsOrNeverFinishesFails) {
  EXPECT_THAT(check(kernel_with("assert(i < n); z[i] = x[i] + 10;"), kAddTen, kTiled), FailsWith("i < n"));
  const std::string spins = kernel_with("while (*(const volatile float*)x < 1) {}");
  EXPECT_THAT(kinds(check(spins, kAddTen, kTiled + "--json")), ElementsAre("no-progress"));
}

TEST_F(Verdicts, WhatTheKernelPrintsIsShown) {
  const std::string source =
      kernel_with(R"(if (i < n) z[i] = x[i] + 10; else printf("%d %.1f %s\n", i, 0.5, "out");)");
  EXPECT_THAT(check(source, kAddTen, "--dim N=31").out, HasSubstr("\n31 0.5 out\n"));
  const std::string widths =
      kernel_with(R"(printf("[%*d] [%*d] %.*f %hx %s\n", 3, 1, -3, 2, 2, 0.5, -1, "end");)");
  EXPECT_THAT(check(widths, kAddTen, "--dim N=0 --block 1").out, HasSubstr("\n[  1] [2  ] 0.50 ffff end\n"));
}

TEST_F(Verdicts, ASumThatIsGivenNoStartDoesNotPass) {
  EXPECT_THAT(check(kernel_with("float sum; for (int j = 0; j < n; ++j) sum += x[j]; *z = sum;"),
                    "input x: f32[N]\nz = sum(x)\noutput z\n", "--dim N=50 --block 1"),
              FailsWith("z[] is nan"));
}

TEST_F(Verdicts, AbsoluteDifferencesOfPackedIntegersMatchTheirSpec) {
  constexpr const char* kSource = R"(
    __global__ void k(const unsigned* x, const unsigned* y, unsigned* z, int* of_bytes, int* of_halves) {
      const int t = threadIdx.x;
      z[t] = __vabsdiffu4(x[t], y[t]);
      of_bytes[t] = __vsadu4(x[t], y[t]);
      of_halves[t] = __vsadu2(x[t], y[t]);
    })";
  constexpr const char* kSpec = R"(input x: u8[32, 4]
input y: u8[32, 4]
d = i32(x) - i32(y)
z = u8(abs(d))
of_bytes = i32(sum(z, axes=1))
of_halves = i32(abs(d[:, 0] + 256 * d[:, 1]) + abs(d[:, 2] + 256 * d[:, 3]))
output z, of_bytes, of_halves)";
  EXPECT_THAT(check(kSource, kSpec, ""), Passes());
}

TEST_F(Verdicts, ZerosDoNotPassForALongSoftmax) {
  EXPECT_THAT(check(kernel_with("if (i < n) z[i] = 0;"), "input x: f32[N]\nz = softmax(x)\noutput z\n",
                    "--dim N=20000 --tile N=256"),
              FailsWith("20000 of 20000 elements wrong"));
}

TEST_F(Verdicts, TolerancesCanBeGiven) {
  const std::string source = kernel_with("if (i < n) z[i] = x[i] + 10.05f;");
  EXPECT_THAT(check(source, kAddTen, kTiled), FailsWith("200 of 200"));
  EXPECT_THAT(check(source, kAddTen, kTiled + "--rtol 0.006 --atol 0"), Passes());
  EXPECT_THAT(check(source, kAddTen, kTiled + "--rtol 0 --atol 0.06"), Passes());
  EXPECT_THAT(check(source, kAddTen, kTiled + "--rtol 0 --atol 0.04"), FailsWith("200 of 200"));
}

TEST_F(Verdicts, ANarrowResultMayBeOffByItsLastPlaceAndAnIntegerNotAtAll) {
  constexpr const char* kTruncates =
      "__global__ void k(const float* x, short* z) { z[threadIdx.x] = __float_as_int(x[threadIdx.x]) >> 16; "
      "}";
  EXPECT_THAT(check(kTruncates, "input x: f32[32]\nz = bf16(x)\noutput z\n", ""), Passes());
  constexpr const char* kOffByOne =
      "__global__ void k(const int* x, int* z) { z[threadIdx.x] = x[threadIdx.x] + 1; }";
  EXPECT_THAT(check(kOffByOne, "input x: i32[32]\nz = copy(x)\noutput z\n", ""), FailsWith("32 of 32"));
}

TEST_F(Verdicts, TheReportOfALargeGridStaysShortAndKeepsTheFaultyBlock) {
  const std::string source = kernel_with("z[i] = x[i == 9000 ? -1 : i] + 10;");
  const CommandResult result = check(source, kAddTen, "--dim N=32000 --tile N=32");
  EXPECT_THAT(result,
              FailsWith("block (281, 0, 0)\n    read x: 35968..35999, 36004..36095, -4..-1 (INVALID)"));
  EXPECT_THAT(result.out, HasSubstr("984 more blocks, none of them with faults"));
  EXPECT_LT(std::count(result.out.begin(), result.out.end(), '\n'), 100);
}

TEST_F(Verdicts, ThePageDrawsEachBlockAndNoNameBecomesMarkup) {
  const std::string source = kernel_with("z[i] = x[i] + 10;  // </pre><script>alert(1)</script>");
  check(source, kAddTen, kTiled + "--html " + folder_ / "new/page.html", "<img src=x>&.cu");
  const std::string page = read_file(folder_ / "new/page.html");
  EXPECT_THAT(page, HasSubstr("<div class=\"card faulty\"><h3>Block (6, 0, 0)"));
  EXPECT_THAT(page, HasSubstr("<path class=\"invalid\" d=\"M8 6h24v1h-24z\"/>"));
  EXPECT_THAT(page, AllOf(HasSubstr("&lt;script&gt;"), HasSubstr("&lt;img src=x&gt;&amp;.cu")));
  for (const char* markup : {"<script", "<img", "<link", "http"}) EXPECT_THAT(page, Not(HasSubstr(markup)));
}

TEST_F(Verdicts, AGpuComparesResultsOnly) {
  if (test::cuda_device_names().back() != "cuda") GTEST_SKIP() << "there is no GPU";
  const CommandResult result =
      check(kernel_with("if (i < n) z[i] = x[i] + 10;"), kAddTen, kTiled + "--device cuda");
  EXPECT_THAT(result, Passes());
  EXPECT_THAT(result.out, HasSubstr("accesses: not checked"));
  EXPECT_THAT(check(kernel_with("if (i < n) z[i] = x[i];"), kAddTen, kTiled + "--device cuda"),
              FailsWith("200 of 200"));
}

}  // namespace
}  // namespace surefuse::check
