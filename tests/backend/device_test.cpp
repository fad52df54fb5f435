#include <gmock/gmock.h>

#include <algorithm>
#include <cfenv>
#include <numeric>

#include "backend/backend.h"
#include "backend/cuda/copy_kernel.h"
#include "support/format.h"
#include "testing/devices.h"
#include "testing/errors.h"
#include "testing/run_kernel.h"

namespace surefuse::backend {
namespace {

using test::by_value;
using test::error_of;
using test::in;
using test::in_out;
using test::LoadedKernel;
using test::out;
using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

/// A kernel `f` whose `body` sees its parameters and `block`. They are listed with commas.
LoadedKernel load(Device& device, std::string parameters, const std::string& body, const Entry& entry = {"f"},
                  const std::string& attributes = "") {
  if (device.target().is_gpu()) {
    return {device, entry,
            formatted("extern \"C\" __global__ void {} f({}) {{\n  int block = blockIdx.x;\n  {}\n}}",
                      attributes, parameters, body)};
  }
  std::replace(parameters.begin(), parameters.end(), ',', ';');
  return {device, entry,
          formatted(R"(
    struct Parameters {{
      {};
      int run(long long begin, long long end) const {{
        for (long long block = begin; block < end; ++block) {{ {} }}
        return 0;
      }}
    }};
    extern "C" int f(const void* packed, long long begin, long long end) {{
      return static_cast<const Parameters*>(packed)->run(begin, end);
    }})",
                    parameters, body)};
}

using AnyDevice = test::OnEachDevice;
SUREFUSE_ON_EACH_DEVICE(AnyDevice);

TEST_P(AnyDevice, PassesParametersOfMixedSizes) {
  std::vector<double> y(3);
  load(device(), "signed char a, double* y, short b, float c, long long d, unsigned char e",
       "y[block] = a + b + c + double(d) * block + e;")
      .run(3, {by_value<std::int8_t>(-1), out(y), by_value<std::int16_t>(300), by_value(0.5F),
               by_value(std::int64_t{1} << 40), by_value<std::uint8_t>(200)});
  EXPECT_THAT(y, ElementsAre(499.5, 0x1p40 + 499.5, 0x1p41 + 499.5));
}

TEST_P(AnyDevice, DoesNotContractAProductAndASum) {
  const std::vector<float> x{1 + 0x1p-12F, -1 - 0x1p-11F};  // a fused multiply-add would leave 2^-24
  std::vector<float> y{1};
  load(device(), "const float* x, float* y", "y[block] = x[0] * x[0] + x[1];").run(1, {in(x), out(y)});
  EXPECT_EQ(y[0], 0);
}

TEST_P(AnyDevice, CopiesAnyLengthAtAnyAlignment) {
  std::vector<std::uint8_t> bytes(700'001);
  for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = i % 251;
  const Memory from(device(), bytes.size());
  const Memory to(device(), bytes.size() + 3);
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(to.data()) % kAlignment, 0);
  device().upload(from.data(), bytes.data(), bytes.size());
  for (const int offset : {0, 3}) {
    device().copy(to.data() + offset, from.data(), bytes.size(), nullptr);
    std::vector<std::uint8_t> copied(bytes.size());
    device().download(copied.data(), to.data() + offset, copied.size());
    EXPECT_TRUE(copied == bytes) << "at offset " << offset;
  }
}

TEST_P(AnyDevice, TimesEachRepeatOfWorkThatAllocates) {
  const std::vector<int> values{1, 2, 3, 4};
  const Memory from(device(), 16);
  const Memory to(device(), 16);
  device().upload(from.data(), values.data(), 16);
  const auto work = [&](Stream stream) {
    const Memory between(device(), 16, stream);
    device().copy(between.data(), from.data(), 16, stream);
    device().copy(to.data(), between.data(), 16, stream);
  };
  EXPECT_EQ(device().time(work, 3).size(), 3);
  std::vector<int> copied(4);
  device().download(copied.data(), to.data(), 16);
  EXPECT_EQ(copied, values);
}

TEST_P(AnyDevice, RefusesMoreMemoryThanThereIs) {
  EXPECT_THAT(error_of([&] { const Memory memory(device(), std::size_t{1} << 50); }),
              HasSubstr("cannot allocate 1125899906842624 bytes"));
}

TEST_P(AnyDevice, NamesAKernelThatTheCodeLacks) {
  EXPECT_THAT(error_of([&] { load(device(), "int* y", "y[block] = 0;", {"other"}); }), HasSubstr("other"));
}

using CudaDevice = test::OnEachDevice;
SUREFUSE_ON_CUDA_DEVICES(CudaDevice);

TEST_P(CudaDevice, GivesMoreSharedMemoryThanTheDefaultLimit) {
  std::vector<int> y(2);
  load(device(), "int* y", R"(
    extern __shared__ int tile[];
    tile[15000 + threadIdx.x] = 7 + threadIdx.x;
    __syncthreads();
    y[threadIdx.x] = tile[15001 - threadIdx.x];)",
       {"f", 2, 60008})
      .run(1, {out(y)});
  EXPECT_THAT(y, ElementsAre(8, 7));
}

TEST_P(CudaDevice, LaunchesTheClustersThatAKernelAsksFor) {
  if (device().target().max_cluster < 2) GTEST_SKIP() << "this GPU has no clusters";
  std::vector<int> y(4);
  load(device(), "int* y", R"(asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(y[block]));)", {"f"},
       "__cluster_dims__(2)")
      .run(4, {out(y)});
  EXPECT_THAT(y, ElementsAre(0, 1, 0, 1));
}

TEST_P(CudaDevice, LaunchesTheLargestClusterThatItsTargetAllows) {
  const int blocks = device().target().max_cluster;
  if (blocks < 2) GTEST_SKIP() << "this GPU has no clusters";
  std::vector<int> y(blocks);
  load(device(), "int* y", R"(asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(y[block]));)", {"f"},
       formatted("__cluster_dims__({})", blocks))
      .run(blocks, {out(y)});
  EXPECT_EQ(y.back(), blocks - 1);
  if (blocks < 8) {
    EXPECT_THAT(device().description(), HasSubstr("MIG"));
  }
}

TEST_P(CudaDevice, RefusesMoreBlocksThanAGridHolds) {
  std::vector<int> y(1);
  EXPECT_THAT(error_of([&] { load(device(), "int* y", "*y = block;").run(std::int64_t{1} << 32, {out(y)}); }),
              HasSubstr("needs 4294967296 blocks"));
}

using SimDevice = test::OnEachDevice;
SUREFUSE_ON_DEVICES(SimDevice, std::vector<std::string>{"sim"});

TEST_P(SimDevice, TurnsEachFindingIntoAnError) {
  const std::vector<int> x(4);
  std::vector<int> y(4);
  const auto run = [&](const char* body) {
    return error_of([&] { load(device(), "int* x, int* y", body).run(4, {in(x), out(y)}); });
  };
  EXPECT_THAT(run("y[block] = x[block + 1];"), AllOf(HasSubstr("out-of-bounds"), HasSubstr("parameter 0"),
                                                     HasSubstr("f.cu:3"), HasSubstr("block 3")));
  EXPECT_THAT(run("if (block > 0) y[block] = 1;"), HasSubstr("unwritten-output"));
  EXPECT_THAT(run("x[block] = y[block] = 1;"), HasSubstr("input-modified"));
  EXPECT_EQ(run("if (x[0] == 0) __trap();"), "an index is out of range in kernel f");
}

TEST_P(SimDevice, KnowsTheGapsOfStridedAndInterleavedOutputs) {
  const char* source =
      "extern \"C\" __global__ void f(int* a, int* b) { a[-2 * int(blockIdx.x)] = 1; *b = 2; }";
  const auto kernel =
      device().load({"f"}, open_compiler(device().target())->compile("f", source, Format::Ptx).code);
  std::vector<int> memory(3);
  const std::vector<int*> pointers{&memory[2], &memory[1]};
  std::vector<Region> regions{{"a", Region::Role::Output, pointers[0], 4, {1}, {-2}},
                              {"b", Region::Role::Output, pointers[1], 4, {}, {}}};
  const auto launch = [&] { kernel->launch({1, 0, std::as_bytes(std::span(pointers)), regions}); };
  launch();
  EXPECT_THAT(memory, ElementsAre(0, 2, 1));
  regions[0].shape = {2};
  EXPECT_THAT(error_of(launch), AllOf(HasSubstr("unwritten-output"), HasSubstr("a and b")));
  regions.pop_back();
  EXPECT_THAT(error_of(launch), HasSubstr("out-of-bounds"));
}

TEST_P(SimDevice, FindsNoFaultInTheGpusCopyKernel) {
  std::vector<std::uint16_t> values(2100);
  std::iota(values.begin(), values.end(), 0);
  std::vector<std::uint16_t> copied(values.size());
  launch_copy_kernel(*load_copy_kernel(device()), copied.data(), values.data(), 2 * values.size(), nullptr);
  EXPECT_EQ(copied, values);
}

using CpuDevice = test::OnEachDevice;
SUREFUSE_ON_DEVICES(CpuDevice, std::vector<std::string>{"cpu"});

constexpr int kEnoughForThreads = 1'000'003;

TEST_P(CpuDevice, RunsEveryBlockOnce) {
  const LoadedKernel kernel = load(device(), "int* y", "y[block] += 1;");
  for (const int blocks : {1, 2, 3, kEnoughForThreads}) {
    std::vector<int> y(kEnoughForThreads + 1);
    kernel.run(blocks, {in_out(y)});
    EXPECT_EQ(std::count(y.begin(), y.begin() + blocks, 1), blocks);
    EXPECT_EQ(y[blocks], 0);
  }
}

TEST_P(CpuDevice, KeepsLittleWorkOnOneThread) {
  std::vector<int> y(100);
  load(device(), "int* y", "y[block] = end - begin;").run(100, {out(y)});
  EXPECT_THAT(y, Each(100));
}

TEST_P(CpuDevice, ReportsAFaultOnAnyThread) {
  std::vector<int> y(kEnoughForThreads);
  const LoadedKernel kernel = load(device(), "int* y, int bad", "if (block == bad) return 1;");
  for (const int bad : {0, kEnoughForThreads - 1}) {
    EXPECT_EQ(error_of([&] {
                kernel.run(kEnoughForThreads, {in(y), by_value(bad)});
              }),
              "an index is out of range in kernel f");
  }
}

TEST_P(CpuDevice, IgnoresTheCallersRoundingMode) {
  const LoadedKernel kernel = load(device(), "float* y", "y[0] += y[1];");
  std::vector<float> y{1, 0x1p-30F};
  std::fesetround(FE_UPWARD);
  kernel.run(1, {in_out(y)});
  const volatile float afterwards = y[0] + y[1];
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(y[0], 1);
  EXPECT_EQ(afterwards + 0, 1 + 0x1p-23F);
}

TEST_P(CpuDevice, LinksTheCallsThatACompilerAdds) {
  std::vector<double> y(40, 2);
  load(device(), "double* y, int n", "__builtin_memset(y, 0, n); y[0] = __builtin_fmod(7, y[39]);")
      .run(1, {in_out(y), by_value(16)});
  EXPECT_THAT(std::vector(y.begin(), y.begin() + 3), ElementsAre(1, 0, 2));
}

TEST(OpenDevice, NamesWhatIsWrongWithAName) {
  EXPECT_THAT(error_of([] { open_device("gpu"); }),
              HasSubstr("unknown device 'gpu'; the devices are cpu, cuda"));
  EXPECT_THAT(error_of([] { open_device("cuda:1x"); }), HasSubstr("'1x' is not the number of a GPU"));
  EXPECT_THAT(error_of([] { open_device("sim:cpu"); }), HasSubstr("the simulator runs GPU kernels"));
  EXPECT_EQ(open_device("sim:sm_80")->target().name, "sm_80");
}

TEST(OpenDevice, TakesAGpuIfThereIsOne) {
  const bool has_gpu = test::device_names().back() == "cuda";
  EXPECT_EQ(open_device()->name(), has_gpu ? "cuda:0" : "cpu");
}

}  // namespace
}  // namespace surefuse::backend
