// Holds the simulator to a real GPU: to the digests of its results anywhere, and to each result where there
// is one of sm_90 or later.
#include <gmock/gmock.h>

#include <cmath>

#include "forms.h"
#include "kernel_forms.h"
#include "support/format.h"
#include "testing/devices.h"
#include "testing/errors.h"

namespace surefuse::conformance {
namespace {

constexpr int kShownMismatches = 4;  // of a form

template <class Word>
std::uint32_t digest_of(const std::vector<Word>& results) {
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

/// Null unless there is one of sm_90, which alone has `wgmma`.
std::shared_ptr<backend::Device> open_hopper() {
  if (test::cuda_device_names().back() != "cuda") return nullptr;
  std::shared_ptr<backend::Device> gpu = backend::open_device("cuda");
  return gpu->target().name == "sm_90" ? gpu : nullptr;
}

std::string mismatches(const Words& gpu, const Words& simulated) {
  std::string text;
  int count = 0;
  for (std::size_t i = 0; i < gpu.size(); ++i) {
    if (gpu[i] != simulated[i] && ++count <= kShownMismatches)
      text += formatted("\n  word {}: {:#x} on the GPU, {:#x} simulated", i, gpu[i], simulated[i]);
  }
  return count == 0 ? "" : formatted("differs in {} of {} words:{}", count, gpu.size(), text);
}

class Kernels : public ::testing::TestWithParam<KernelFamily> {};

TEST_P(Kernels, GiveTheBitsOfAGpu) {
  const KernelFamily& family = GetParam();
  const auto simulator = backend::open_device("sim");
  const auto gpu = open_hopper();
  Words all;
  for (const std::string& text : expand(family.pattern)) {
    SCOPED_TRACE(text);
    Words results = family.run(*simulator, KernelForm(text));
    if (gpu) {
      const Words simulated = std::exchange(results, family.run(*gpu, KernelForm(text)));
      EXPECT_EQ(mismatches(results, simulated), "");
    }
    all.insert(all.end(), results.begin(), results.end());
  }
  EXPECT_EQ(digest_of(all), family.digest) << (gpu ? formatted("record {:#010x}", digest_of(all)) : "");
}

INSTANTIATE_TEST_SUITE_P(, Kernels, ::testing::ValuesIn(kernel_families().begin(), kernel_families().end()),
                         ::testing::PrintToStringParamName());

TEST(TensorMaps, AreRefusedAsTheDriverRefusesThem) {
  constexpr std::pair<const char*, const char*> kVerdicts[] = {
      {"type=f16 extents=<1|4294967296>,8 strides=<0|16|1099511627760> box=<8|256>,<1|256>", "(no error)"},
      {"type=f16 extents=64,64 box=8,8 <address=16|steps=8,8|fill=nan|swizzle=32|swizzle=128>", "(no error)"},
      {"type=u8 extents=16,16,16 box=256,228,4", "(no error)"},
      {"type=u8 extents=16,16,16 box=256,256,8 steps=1,1,8", "(no error)"},
      {"type=u8 extents=16,16,16 box=256,229,4", "does not fit in shared memory"},
      {"type=f16 extents=64,64 box=8,8 address=8", "its address must be a multiple of 16"},
      {"type=f16 extents=<0|4294967297>,8 strides=16 box=8,8", "an extent is from 1 to 2^32"},
      {"type=f16 extents=64,64 box=8,8 strides=<136|1099511627776>", "a stride is a multiple of 16"},
      {"type=f16 extents=64,64 box=8,<0|257>", "a box has 1 to 256"},
      {"type=f16 extents=64,64 box=<4|12>,8", "a row of the box is a multiple of 16"},
      {"type=f16 extents=64,64 <box=24,8 swizzle=32|box=40,8 swizzle=64|box=72,8 swizzle=128>",
       "more than its swizzle"},
      {"type=f16 extents=64,64 box=8,8 steps=<1,0|1,9|0,1|9,1>", "an element stride is from 1 to 8"},
      {"type=s32 extents=64,64 box=8,8 fill=nan", "only floats"},
      {"type=f16 extents=8,1,1,1,1,1 box=8,1,1,1,1", "1 to 5 axes"},
  };
  for (const auto& device : {backend::open_device("sim"), open_hopper()}) {
    if (!device) continue;
    const backend::Memory memory(*device, 256);
    for (const auto& [pattern, verdict] : kVerdicts) {
      for (const std::string& text : expand(pattern)) {
        const KernelForm form(text);
        backend::TensorMap map = map_of(form);
        map.address = reinterpret_cast<std::uintptr_t>(memory.data()) + form.number("address");
        EXPECT_THAT(test::error_of([&] { device->encode(map); }), ::testing::HasSubstr(verdict))
            << text << " on " << device->name();
      }
    }
  }
}

}  // namespace
}  // namespace surefuse::conformance
