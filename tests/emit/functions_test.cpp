// The elementary functions on samples. tests/measure_functions takes those of one f32 over all their inputs.
#include <gtest/gtest.h>

#include <cmath>
#include <numbers>
#include <random>

#include "emit/columns.h"
#include "emit/function_errors.h"
#include "testing/devices.h"

namespace surefuse::test {
namespace {

using graph::Literal;
using graph::Op;
using plan::Accuracy;

constexpr std::size_t kSamples = 4096;

/// Where a function changes its method, overflows or has a zero.
constexpr double kSeams[] = {0.0625, 0.34657, 0.41421, 0.5,    0.625,  0.70711, 1,      1.41421, 2,
                             4,      6,       9.194,   10.05,  26.5,   27.2,    87.337, 88.7228, 89.416,
                             103.97, 128,     149,     709.78, 710.47, 745.13,  1024,   1074,    1e5};

class Sampler {
 public:
  explicit Sampler(DType dtype) : dtype_(dtype) {}

  Column arguments() {
    Column column = cycle(edge_values(dtype_), kSamples);
    std::size_t i = edge_values(dtype_).size();
    // The nearest that an f32 and an f64 come to a multiple of pi / 2.
    column.set(i++, real(0x1.f37c8ap95));
    column.set(i++, real(0x1.6ac5b262ca1ffp849));
    for (; i < kSamples; ++i) column.set(i, argument());
    return column;
  }

  /// Every pair of edge values, then pairs of all kinds, then those whose power is finite but far from 1.
  std::vector<Column> pairs() {
    const std::vector<Literal> edges = edge_values(dtype_);
    Column a = cycle(edges, kSamples);
    Column b = cycle(edges, kSamples, edges.size());
    for (std::size_t i = edges.size() * edges.size(); i < kSamples; ++i) {
      a.set(i, argument());
      const double exponent = within(dtype_ == DType::F32 ? 150 : 1075) / std::log2(std::fabs(a[i].real()));
      b.set(i, i % 3 == 0 ? argument() : real(i % 3 == 1 ? exponent : std::round(exponent)));
    }
    return {a, b};
  }

 private:
  Literal real(double value) const { return Literal::of_real(dtype_, value); }
  double within(double limit) { return (static_cast<double>(random_() >> 10) * 0x1p-53 - 1) * limit; }

  Literal argument() {
    const double sign = random_() % 3 == 0 ? -1 : 1;
    const double closeness = std::exp2(within(12) - 13);
    switch (random_() % 6) {
      case 0: return {dtype_, random_() >> (64 - 8 * size_of(dtype_))};
      case 1: return real(within(1));
      case 2: return real(within(12));
      case 3: return real(sign * std::exp2(within(45)));
      case 4: return real(std::round(within(1e6 * closeness)) * std::numbers::pi / 2);
      default: return real(sign * kSeams[random_() % std::size(kSeams)] * (1 + within(closeness)));
    }
  }

  DType dtype_;
  std::mt19937_64 random_{1};
};

long double exact_value(Op op, Literal a, Literal b) {
  const long double x = a.real();
  const long double y = b.real();
  for (const UnaryFunction& function : kUnaryFunctions) {
    if (function.op == op) return function.for_f64(x);
  }
  // glibc's powl(-inf, -0x1p63) is infinite, where it should be 0.
  if (op == Op::Pow && std::isinf(x)) return std::pow(a.real(), b.real());
  return op == Op::Pow ? std::pow(x, y) : op == Op::Atan2 ? std::atan2(x, y) : x / y;
}

/// Each function on columns of its own, which are the same for every device.
struct Problem {
  Problem(DType dtype, Accuracy accuracy) {
    Sampler sampler(dtype);
    inputs = sampler.pairs();
    inputs.push_back(sampler.arguments());
    for (const UnaryFunction& function : kUnaryFunctions) {
      applications.push_back({function.op, dtype, {2}, accuracy});
    }
    for (const Op op : {Op::Pow, Op::Atan2, Op::Div}) applications.push_back({op, dtype, {0, 1}, accuracy});
  }

  std::vector<Column> solve(backend::Device& device, int lanes) const {
    return apply_all(device, lanes, inputs, applications);
  }

  /// Reports each function's worst sample.
  void expect_within_bounds(const std::vector<Column>& results) const {
    for (std::size_t k = 0; k < results.size(); ++k) {
      const Application& application = applications[k];
      const Column& a = inputs[application.inputs.front()];
      const Column& b = inputs[application.inputs.back()];
      std::pair<double, std::size_t> worst;
      for (std::size_t i = 0; i < kSamples; ++i) {
        const long double exact = exact_value(application.op, a[i], b[i]);
        const double got = results[k][i].real();
        const double error = a.dtype() == DType::F32
                                 ? function_error(static_cast<float>(got), exact, application.accuracy)
                                 : function_error(got, exact, application.accuracy);
        worst = std::max(worst, {error, i});
      }
      EXPECT_LE(worst.first, error_bound(application.accuracy))
          << graph::name_of(application.op) << std::hexfloat << " of " << a[worst.second].real() << " (and "
          << b[worst.second].real() << ") is " << results[k][worst.second].real();
    }
  }

  void expect_same_bits(const std::vector<Column>& results, const std::vector<Column>& others) const {
    for (std::size_t k = 0; k < results.size(); ++k) {
      std::size_t i = 0;
      while (i < kSamples && same_value(results[k][i], others[k][i])) ++i;
      EXPECT_EQ(i, kSamples) << graph::name_of(applications[k].op) << std::hexfloat << " of "
                             << inputs[applications[k].inputs[0]][i].real();
    }
  }

  std::vector<Column> inputs;
  std::vector<Application> applications;
};

class Functions : public OnEachDevice {
 protected:
  /// The vectors of this device must give the bits of scalars: the CPU's if portable, else its own.
  void check(DType dtype, Accuracy accuracy) {
    const Problem problem(dtype, accuracy);
    const std::vector<Column> results = problem.solve(device(), on_gpu_target() ? 2 : 16);
    problem.expect_within_bounds(results);
    const auto scalar_device = accuracy == Accuracy::Portable ? backend::open_device("cpu") : shared_device();
    problem.expect_same_bits(results, problem.solve(*scalar_device, 1));
  }
};
SUREFUSE_ON_EACH_DEVICE(Functions);

TEST_P(Functions, PortableF32IsWithin2UlpAndTheSameEverywhere) { check(DType::F32, Accuracy::Portable); }
TEST_P(Functions, PortableF64IsWithin2UlpAndTheSameEverywhere) { check(DType::F64, Accuracy::Portable); }
TEST_P(Functions, FullF32IsWithin4UlpAtAnyWidth) { check(DType::F32, Accuracy::Full); }
TEST_P(Functions, CoarseF32KeepsSixteenBitsAtAnyWidth) { check(DType::F32, Accuracy::Coarse); }

TEST_P(Functions, TheHalvesOfASigmoidKeepTheirBounds) {
  Sampler sampler(DType::F32);
  std::vector<Column> inputs{sampler.arguments(), Column(DType::F32, kSamples)};
  for (std::size_t i = 0; i < kSamples; ++i) {
    inputs[1].set(i, Literal::of_real(DType::F32, 1 + std::fabs(inputs[0][i * 7 % kSamples].real())));
  }
  const std::vector<Application> applications{{Op::Exp, DType::F32, {0}, Accuracy::CoarseBesideOne},
                                              {Op::Exp2, DType::F32, {0}, Accuracy::CoarseBesideOne},
                                              {Op::Exp, DType::F32, {0}, Accuracy::Flushing},
                                              {Op::Exp2, DType::F32, {0}, Accuracy::Flushing},
                                              {Op::Div, DType::F32, {0, 1}, Accuracy::CoarseBesideOne}};
  const std::vector<Column> results = apply_all(device(), 8, inputs, applications);
  for (std::size_t k = 0; k < results.size(); ++k) {
    const Op op = applications[k].op;
    const Accuracy bound = applications[k].accuracy == Accuracy::Flushing ? Accuracy::Full : Accuracy::Coarse;
    for (std::size_t i = 0; i < kSamples; ++i) {
      const auto got = static_cast<float>(results[k][i].real());
      const long double exact = exact_value(op, inputs[0][i], inputs[1][i]);
      if (op != Op::Div && exact < 0x1p-125 && got == 0) continue;  // lost beside 1
      ASSERT_LE(function_error(got, exact, bound), error_bound(bound))
          << graph::name_of(op) << " of " << inputs[0][i].real() << " and " << inputs[1][i].real();
    }
  }
}

TEST(FunctionErrors, CountLastPlacesAndRejectWrongSpecialValues) {
  EXPECT_EQ(function_error(1.0F + 0x1p-22F, 1.0, Accuracy::Full), 2);
  EXPECT_EQ(function_error(0x3p-149F, 0x1p-150, Accuracy::Full), 2.5);
  EXPECT_EQ(function_error(1.0F + 0x1p-17F, 1.0, Accuracy::Coarse), 0.5);
  EXPECT_EQ(function_error(HUGE_VALF, 1e300, Accuracy::Full), 0);
  EXPECT_EQ(function_error(0.0F, -0.0, Accuracy::Full), HUGE_VAL);
  EXPECT_EQ(function_error(NAN, 1.0, Accuracy::Full), HUGE_VAL);
}

}  // namespace
}  // namespace surefuse::test
