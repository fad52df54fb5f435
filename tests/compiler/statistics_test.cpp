// Variances, norms and running sums stay accurate where f32 alone would not.
#include <gmock/gmock.h>

#include <cmath>

#include "support/format.h"
#include "testing/devices.h"
#include "testing/run_program.h"

namespace surefuse::test {
namespace {

using reference::HostTensor;
using reference::spell_type;

constexpr double kTolerance = 1e-5;

/// A tensor [outer, length, inner], which is reduced along its middle axis. Without `outer` that leads.
struct Layout {
  std::int64_t outer;
  std::int64_t length;
  std::int64_t inner;

  std::int64_t size() const { return std::max<std::int64_t>(outer, 1) * length * inner; }
  reference::Extents shape() const {
    return outer > 0 ? reference::Extents{outer, length, inner} : reference::Extents{length, inner};
  }
};

// A short row, a row in chunks, a middle axis, columns in one kernel and in two, and a row in two kernels.
const std::vector<Layout> kLayouts{{3, 77, 1},  {2, 20495, 1}, {2, 300, 5},
                                   {0, 200, 6}, {0, 50000, 3}, {1, 530001, 1}};

class Statistics : public OnEachDevice {
 protected:
  /// The variance and the norm, in f32 or wider.
  std::vector<HostTensor> run(const HostTensor& x, bool portable = false) {
    const std::string text = formatted(
        "input x: {}[{}]\nwide = {}(x)\nvariance, mean = var_mean(wide, axes=-2, keepdims=true, "
        "correction=0)\n"
        "y = (wide - mean) * rsqrt(variance + 1e-30)\noutput variance, y",
        name_of(x.dtype), join(x.shape, ", "), x.dtype == DType::F64 ? "f64" : "f32");
    return run_program(shared_device(), text, {.values = {{"x", x}}, .math = {.portable = portable}}).outputs;
  }

  void expect_accurate(DType dtype, const Layout& layout, double mean, double spread, bool portable = false) {
    std::vector<double> values(layout.size());
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = mean + spread * std::sin(0.37 * i * i);
    const HostTensor x = HostTensor::of(dtype, layout.shape(), values);
    const std::vector<HostTensor> results = run(x, portable);

    double worst_variance = 0;
    double worst_norm = 0;
    for (std::int64_t result = 0; result < results[0].size(); ++result) {
      const std::int64_t first = result / layout.inner * layout.inner * layout.length + result % layout.inner;
      const auto offset = [&](std::int64_t i) { return x.at(first + i * layout.inner).real() - mean; };
      double sum = 0;
      double squares = 0;
      for (std::int64_t i = 0; i < layout.length; ++i) {
        sum += offset(i);
        squares += offset(i) * offset(i);
      }
      const double centre = sum / static_cast<double>(layout.length);
      const double variance = squares / static_cast<double>(layout.length) - centre * centre;
      const auto note = [](double& worst, double error) { worst = error <= worst ? worst : error; };
      note(worst_variance, std::abs(results[0].at(result).real() / variance - 1));
      for (std::int64_t i = 0; i < layout.length && !std::isnan(worst_norm); ++i) {
        const double exact = (offset(i) - centre) / std::sqrt(variance);
        note(worst_norm, std::abs(results[1].at(first + i * layout.inner).real() - exact));
      }
    }
    EXPECT_LE(worst_variance, kTolerance) << spell_type(dtype, x.shape);
    EXPECT_LE(worst_norm, kTolerance) << spell_type(dtype, x.shape);
  }
};
SUREFUSE_ON_EACH_DEVICE(Statistics);

TEST_P(Statistics, AMeanOfAMillionSpreadsDoesNotSwampThem) {
  for (const Layout& layout : kLayouts) expect_accurate(DType::F32, layout, 1.7e9, 2000);
  for (const int which : {0, 4}) expect_accurate(DType::F32, kLayouts[which], -1e6, 1.5, true);
}

TEST_P(Statistics, NorDoesItInElementsThatWereWidened) {
  for (const int which : {0, 1, 3}) expect_accurate(DType::F16, kLayouts[which], 2000, 0.6);
}

TEST_P(Statistics, EqualElementsHaveNoSpreadAtAll) {
  const auto expect_zeros = [&](DType dtype, const Layout& layout, double value) {
    const HostTensor x = HostTensor::of(dtype, layout.shape(), std::vector(layout.size(), value));
    for (const HostTensor& result : run(x))
      EXPECT_TRUE(result == HostTensor::zeros(result.dtype, result.shape)) << spell_type(dtype, x.shape);
  };
  for (const Layout& layout : kLayouts) {
    for (const double value : {-98765.43, 2.9e38}) expect_zeros(DType::F32, layout, value);
  }
  for (const int which : {0, 1}) {
    expect_zeros(DType::F16, kLayouts[which], 2047);
    expect_zeros(DType::F64, kLayouts[which], 1e9 / 7);
  }
}

TEST_P(Statistics, ARunningSumDoesNotDrift) {
  constexpr std::int64_t kLength = 300000;
  const double tenth = 0.1F;
  for (const char* formula : {"cumsum(x, 0)[-1]", "cumsum(transpose(x), 1)[:, -1]"}) {
    const ProgramRun run = run_program(
        shared_device(), formatted("input x: f32[N, 2]\ny = {}\noutput y", formula),
        {.values = {{"x", HostTensor::of(DType::F32, {kLength, 2}, std::vector(2 * kLength, tenth))}}});
    EXPECT_TRUE(run.outputs[0] == HostTensor::of(DType::F32, {2}, {kLength * tenth, kLength * tenth}))
        << formula;
  }
}

}  // namespace
}  // namespace surefuse::test
