// Holds the simulator to a real GPU: to the digests of its results anywhere, and to each result where there
// is one of sm_90 or later.
#include <gtest/gtest.h>

#include <cmath>

#include "forms.h"
#include "support/format.h"
#include "testing/devices.h"

namespace surefuse::conformance {
namespace {

constexpr int kShownMismatches = 4;  // of a form

std::uint32_t digest_of(const std::vector<std::uint64_t>& results) {
  std::uint64_t hash = 0;
  for (const std::uint64_t result : results) {
    hash = (hash ^ result) * 0x9e3779b97f4a7c15;
    hash ^= hash >> 29;
  }
  return static_cast<std::uint32_t>(hash >> 32);
}

/// The simulator's result is the exact one rounded, which adds half a unit to a bound on the exact one. A
/// bound in ulps is on the rounded one already.
bool is_within(Bound bound, sim::FloatFormat format, std::uint64_t gpu, std::uint64_t simulated) {
  const double got = sim::decode_float(format, gpu);
  const double exact = sim::decode_float(format, simulated);
  if (std::isnan(got) || std::isnan(exact)) return std::isnan(got) && std::isnan(exact);
  const auto place = [&](std::uint64_t bits) {
    const auto magnitude = static_cast<long double>(bits & format.nan());
    return (bits & format.sign()) != 0 ? -magnitude : magnitude;
  };
  if (std::abs(place(gpu) - place(simulated)) <= bound.ulps) return true;
  const double ulp = sim::decode_float(format, (simulated & format.nan()) + 1) - std::abs(exact);
  return bound.ulps == 0 &&
         std::abs(got - exact) <= std::max(bound.relative * std::abs(exact), bound.absolute) + ulp / 2;
}

bool agrees(Bound bound, const OperandType& type, std::uint64_t gpu, std::uint64_t simulated) {
  if (gpu == simulated) return true;
  if (bound.ulps + bound.relative + bound.absolute == 0) return false;
  for (int i = 0; i < type.elements; ++i) {
    if (!is_within(bound, *type.format, type.element(gpu, i), type.element(simulated, i))) return false;
  }
  return true;
}

std::string mismatches(const Form& form, Bound bound, const std::uint64_t* gpu,
                       const std::uint64_t* simulated) {
  const OperandType type(form.result);
  std::string text;
  int count = 0;
  for (std::size_t i = 0; i < kCases; ++i) {
    if (agrees(bound, type, gpu[i], simulated[i]) || ++count > kShownMismatches) continue;
    text += "\n ";
    for (std::size_t input = 0; input < form.inputs.size(); ++input)
      text += formatted(" {:#x}", operands_for(form.inputs)[input * kCases + i]);
    text += formatted(": {:#x} on the GPU, {:#x} simulated", gpu[i], simulated[i]);
  }
  return count == 0 ? "" : formatted("{} differs in {} cases:{}", form.code, count, text);
}

TEST(Simulator, GivesTheRecordedBitsOfAGpu) {
  const auto simulator = backend::open_device("sim");
  for (const Family& family : exact_families())
    EXPECT_EQ(digest_of(run_forms(*simulator, forms_of(family))), family.digest) << family.pattern;
}

class AgainstAGpu : public ::testing::Test {
 protected:
  void SetUp() override {
    if (test::cuda_device_names().back() != "cuda") GTEST_SKIP() << "there is no GPU";
    gpu_ = backend::open_device("cuda");
    if (std::stoi(gpu_->target().name.substr(3)) < 90) GTEST_SKIP() << "the forms need sm_90";
  }

  /// Returns the digest of the GPU's results.
  std::uint32_t compare(const Family& family) const {
    const std::vector<Form> forms = forms_of(family);
    const std::vector<std::uint64_t> real = run_forms(*gpu_, forms);
    const std::vector<std::uint64_t> simulated = run_forms(*backend::open_device("sim"), forms);
    for (std::size_t i = 0; i < forms.size(); ++i) {
      const std::string text = mismatches(forms[i], family.bound, &real[i * kCases], &simulated[i * kCases]);
      if (!text.empty()) ADD_FAILURE() << text;
    }
    return digest_of(real);
  }

 private:
  std::shared_ptr<backend::Device> gpu_;
};

TEST_F(AgainstAGpu, ExactInstructionsGiveTheSameBits) {
  for (const Family& family : exact_families()) {
    const std::uint32_t digest = compare(family);
    EXPECT_EQ(digest, family.digest) << formatted("record {:#010x} for {}", digest, family.pattern);
  }
}

TEST_F(AgainstAGpu, ApproximateInstructionsStayWithinTheirBounds) {
  for (const Family& family : approximate_families()) compare(family);
}

}  // namespace
}  // namespace surefuse::conformance
