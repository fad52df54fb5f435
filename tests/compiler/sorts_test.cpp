// `sort` and `topk`, and the scans beside `cumsum`.
#include <gmock/gmock.h>

#include <limits>

#include "support/format.h"
#include "testing/devices.h"
#include "testing/errors.h"
#include "testing/lowering.h"
#include "testing/run_program.h"

namespace surefuse::test {
namespace {

using reference::HostTensor;
using ::testing::HasSubstr;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

std::string of_rows(std::string_view dtype, std::string_view formula) {
  return formatted("input x: {}[M, N]\nvalues, indices = {}\noutput values, indices", dtype, formula);
}

RunSetup sized(std::int64_t rows, std::int64_t length) { return {.dims = {{"M", rows}, {"N", length}}}; }

using Sorts = OnEachDevice;
SUREFUSE_ON_EACH_DEVICE(Sorts);

TEST_P(Sorts, TakeRowsOfAnyLength) {
  runtime::Executable executable(text::parse(of_rows("f32", "sort(x)")), shared_device(), {});
  for (const std::int64_t length : {0, 1, 5, 8, 100, 4096, 4097, 9001})
    EXPECT_TRUE(verifies(executable, sized(length < 1000 ? 131 : 2, length))) << length;
}

TEST_P(Sorts, AreStableInEachDtypeAndDirection) {
  for (const char* dtype : {"bool", "u8", "i32", "i64", "bf16", "f64"}) {
    EXPECT_TRUE(verifies(shared_device(), of_rows(dtype, "sort(x // 1, descending=true)"), sized(1, 4200)))
        << dtype;
  }
}

TEST_P(Sorts, PutNanLastAndKeepTheSignsOfZeros) {
  const std::vector<double> given{kNan, 0.0, -kInfinity, -0.0, -kNan, kInfinity, 0.0, -1, 1};
  for (const DType dtype : {DType::F16, DType::F32, DType::F64}) {
    const std::string text = formatted(
        "input x: {}[9]\nup, rising = sort(x)\ndown, falling = topk(x, 9)\noutput up, rising, falling",
        name_of(dtype));
    const ProgramRun run =
        run_program(shared_device(), text, {.values = {{"x", HostTensor::of(dtype, {9}, given)}}});
    EXPECT_EQ(run.outputs[0],
              HostTensor::of(dtype, {9}, {-kInfinity, -1, 0.0, -0.0, 0.0, 1, kInfinity, kNan, -kNan}));
    EXPECT_EQ(run.outputs[1], HostTensor::of(DType::I64, {9}, {2, 7, 1, 3, 6, 8, 5, 0, 4}));
    EXPECT_EQ(run.outputs[2], HostTensor::of(DType::I64, {9}, {0, 4, 5, 8, 1, 3, 6, 7, 2}));
  }
}

TEST_P(Sorts, GoAlongAnyAxisOfAnyLayout) {
  RunSetup setup = sized(70, 33);
  setup.input_layouts = {{"x", {.strides = {-1, 71}, .misalignment = 3}}};
  EXPECT_TRUE(verifies(shared_device(), of_rows("f16", "sort(x, 0)"), setup));
  setup = sized(70, 33);
  setup.in_place = {{"values", "x"}};
  EXPECT_TRUE(verifies(shared_device(), of_rows("i32", "sort(x)"), setup));
}

TEST_P(Sorts, KeepTheFirstFew) {
  const std::tuple<const char*, int, std::int64_t, std::int64_t> cases[] = {{"bf16", 2, 300, 8},
                                                                            {"f32", 8, 37, 256},
                                                                            {"i64", 40, 3, 1000},
                                                                            {"bf16", 50, 2, 50257},
                                                                            {"i8", 3000, 1, 9000}};
  for (const auto& [dtype, count, rows, length] : cases) {
    EXPECT_TRUE(
        verifies(shared_device(), of_rows(dtype, formatted("topk(x, {})", count)), sized(rows, length)))
        << count << " of " << length;
  }
}

TEST_P(Sorts, ComputeTheirKeysAndResultsInOneKernel) {
  runtime::Executable executable(text::parse(of_rows("f32", "topk(abs(x) * 2, 4, largest=false)")),
                                 shared_device(), {});
  const ProgramRun run = run_program(executable, sized(50, 64));
  EXPECT_TRUE(matches_reference(executable, run));
  EXPECT_EQ(run.lowered.launches.size(), 1);
}

TEST_P(Sorts, GoByDigitsWhereThatIsFaster) {
  for (const auto& [dtype, rows, length] : {std::tuple{"i8", 3, 9001}, {"f16", 1, 140001}}) {
    runtime::Executable executable(text::parse(of_rows(dtype, "sort(x)")), shared_device(), {});
    const ProgramRun run = run_program(executable, sized(rows, length));
    EXPECT_TRUE(matches_reference(executable, run));
    EXPECT_EQ(run.lowered.launches.back().parameters.starts_with("distributing"),
              device().target().kind == plan::Target::Kind::Cuda);
  }
}

TEST(Sort, AllMergesShareTheirKernels) {
  const graph::Program program = text::parse("input x: f32[16000000]\ny = argsort(x)\noutput y");
  std::set<std::string> kernels;
  for (const lower::Launch& launch :
       lower::lower_program(program, runtime::default_call(program, {}), plan::find_target("gfx942"), {})
           .launches)
    kernels.insert(launch.kernel->name);
  EXPECT_EQ(kernels.size(), 3);
}

TEST(Sort, RefusesWhatItCannotDo) {
  const auto error_in = [](const std::string& text) { return error_of([&] { text::parse(text); }); };
  EXPECT_THAT(error_in("input x: f32[4]\ny, i = topk(x, 5)\noutput y"),
              HasSubstr("k must be within the axis"));
  EXPECT_THAT(error_in("input x: f32[]\ny = argsort(x)\noutput y"), HasSubstr("a tensor with an axis"));
  EXPECT_THAT(error_in("input x: f32[4]\ny = argsort(x)\noutput y\nschedule {\n  y.split(0, 2)\n}"),
              HasSubstr("cannot have a schedule"));
}

using Scans = OnEachDevice;
SUREFUSE_ON_EACH_DEVICE(Scans);

TEST_P(Scans, OfEachKindGoAlongRowsAndDownColumns) {
  for (const char* formula :
       {"cumprod(1 + x / 4096", "cummax(x", "cummin(i32(x * 99)", "logcumsumexp(x * 30"}) {
    for (const auto& [axis, rows, length] : {std::tuple{1, 3, 700}, {1, 1, 33001}, {0, 2100, 3}}) {
      const std::string text = formatted("input x: f32[M, N]\ny = {}, {})\noutput y", formula, axis);
      EXPECT_TRUE(verifies(shared_device(), text, sized(rows, length))) << text;
    }
  }
}

TEST_P(Scans, OfLogarithmsPassInfinities) {
  const HostTensor x = HostTensor::of(DType::F32, {5}, {-kInfinity, -kInfinity, 3, kInfinity, kInfinity});
  const ProgramRun run = run_program(shared_device(), "input x: f32[5]\ny = logcumsumexp(x, 0)\noutput y",
                                     {.values = {{"x", x}}});
  EXPECT_EQ(run.outputs[0], x);
}

}  // namespace
}  // namespace surefuse::test
