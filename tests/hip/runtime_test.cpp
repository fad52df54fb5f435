// The calls into the HIP runtime, against a stand-in, and their declarations, against HIP's own header.
#include "backend/hip/runtime.h"

#include <gmock/gmock.h>

#include <array>
#include <cstring>

#include "backend/hip/hip_device.h"
#include "backend/library.h"
#include "hip/tools.h"
#include "hip_stand_in/stand_in.h"
#include "runtime/executable.h"
#include "runtime/observe/replay.h"
#include "testing/command.h"
#include "testing/devices.h"
#include "testing/environment.h"
#include "testing/errors.h"
#include "testing/files.h"
#include "text/parse.h"

#ifdef SUREFUSE_HAS_HIP_HEADER
#define __HIP_PLATFORM_AMD__
#define __HIP_DISABLE_CPP_FUNCTIONS__
#include <hip/hip_runtime_api.h>
#include <hip/hip_version.h>
#endif

namespace surefuse::backend::hip {
namespace {

using test::error_of;
using test::ScopedVariable;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

const std::string kCodeObject = "\177ELF";

test::StandIn& load_stand_in() {
  decltype(stand_in_state)* state = nullptr;
  bind_function(state, open_library(SUREFUSE_HIP_STAND_IN, "the stand-in"), "stand_in_state", "the stand-in");
  return *state() = {};
}

class HipDevice : public ::testing::Test {
 protected:
  void TearDown() override {
    EXPECT_THAT(gpu.alive, ::testing::IsEmpty());
    EXPECT_EQ(gpu.current_gpu, 0) << "the caller's GPU must be put back";
    EXPECT_EQ(gpu.last_error, 0) << "no error may be left for PyTorch to find";
  }

  static std::shared_ptr<Device> open(int ordinal = 1) {
    return open_hip_device(open_runtime(SUREFUSE_HIP_STAND_IN), ordinal);
  }

  test::StandIn& gpu = load_stand_in();
};

TEST_F(HipDevice, TakesItsTargetFromTheGpu) {
  EXPECT_EQ(open()->description(), "Stand-in, gfx942, HIP 6.3");
  EXPECT_EQ(open()->target().wave_size, 64);
  EXPECT_EQ(open()->cache_bytes(), 4 << 20);
  gpu.architecture = "gfx1100";
  EXPECT_EQ(open()->target().wave_size, 32);
}

TEST_F(HipDevice, TakesTheLimitsOfAnUnknownGpuFromTheRuntime) {
  gpu.architecture = "gfx950:sramecc+:xnack-";
  gpu.shared_bytes = 160 << 10;
  EXPECT_EQ(open()->description(), "Stand-in, gfx950, HIP 6.3");
  EXPECT_EQ(open()->target().shared_bytes, 160 << 10);
  EXPECT_EQ(open()->target().wave_size, 64);
  gpu.architecture = "gfx1201";
  gpu.wave_size = 32;
  EXPECT_EQ(open()->target().wave_size, 32);
}

TEST_F(HipDevice, SaysWhatIsMissing) {
  EXPECT_THAT(error_of([] { open(2); }), HasSubstr("there is no device hip:2"));
  gpu.gpus = 0;
  EXPECT_THAT(error_of([] { open(); }), HasSubstr("finds no GPU"));
  EXPECT_THAT(error_of([] { open_runtime("libm.so.6"); }), HasSubstr("older than ROCm 6"));
}

TEST_F(HipDevice, MovesBytesWithPoolsAndWithout) {
  for (const bool has_pools : {true, false}) {
    gpu.has_pools = has_pools;
    const std::shared_ptr<Device> device = open();
    const Memory memory(*device, 8);
    std::string text = "abcdefgh";
    device->upload(memory.data(), text.data(), 8);
    device->copy(memory.data() + 5, memory.data() + 1, 3, nullptr);
    device->download(text.data(), memory.data(), 8);
    EXPECT_EQ(text, "abcdebcd");
    EXPECT_THAT(gpu.calls, Contains(has_pools ? "hipMallocFromPoolAsync" : "hipMalloc"));
  }
}

TEST_F(HipDevice, LaunchesOnItsOwnGpuAndTheCallersStream) {
  const std::unique_ptr<Kernel> kernel = open()->load({"k", 256, 4096}, kCodeObject);
  const std::array parameters{std::byte{1}, std::byte{2}};
  int stream = 0;
  kernel->launch({.blocks = 7, .parameters = parameters, .stream = &stream});
  const test::StandIn::Launch& launch = gpu.launches.at(0);
  EXPECT_EQ(launch.kernel, "k");
  EXPECT_EQ(launch.gpu, 1);
  EXPECT_EQ(launch.stream, &stream);
  EXPECT_THAT(launch.geometry, ElementsAre(7, 1, 1, 256, 1, 1, 4096));
  EXPECT_THAT(launch.parameters, ::testing::ElementsAreArray(parameters));

  kernel->launch({.blocks = (1 << 24) - 1});
  EXPECT_THAT(error_of([&] { kernel->launch({.blocks = 1 << 24}); }), HasSubstr("2^32 - 1 threads"));
}

TEST_F(HipDevice, TimesReplaysOfACaptureThatMayLoadKernels) {
  const std::shared_ptr<Device> device = open();
  const auto work = [&](Stream stream) {
    EXPECT_TRUE(device->is_capturing(stream) && !device->is_capturing(nullptr));
    device->load({"k"}, kCodeObject)->launch({.stream = stream});
  };
  EXPECT_THAT(device->time(work, 2), ElementsAre(0.002, 0.002));
  EXPECT_TRUE(gpu.launches.size() == 1 && gpu.launches[0].captured);
}

TEST_F(HipDevice, ReportsEachFailureAndLeaksNothing) {
  const std::shared_ptr<Device> device = open();
  const auto work = [&](Stream stream) {
    const Memory memory(*device, 64, stream);
    device->load({"k"}, kCodeObject)->launch({.stream = stream});
  };
  for (const auto& [function, action] : {std::pair{"hipMallocFromPoolAsync", "allocate 64 bytes on hip:1"},
                                         {"hipModuleLoadData", "load kernel k"},
                                         {"hipModuleLaunchKernel", "launch kernel k"},
                                         {"hipEventCreateWithFlags", "prepare for timing"},
                                         {"hipStreamSynchronize", "finish the timed work"}}) {
    gpu.failing = function;
    EXPECT_EQ(error_of([&] { device->time(work, 1); }),
              formatted("cannot {}: refused by the stand-in (HIP error 1)", action));
  }
}

TEST_F(HipDevice, CompilesLoadsAndLaunchesAProgram) {
  SUREFUSE_NEEDS(test::missing_hiprtc());
  const std::shared_ptr<Device> device = open();
  runtime::Executable executable(text::parse("input x: f32[N]\ny = exp(x)\noutput y"), device, {});
  const Memory x(*device, 4000);
  const Memory y(*device, 4000);
  executable.run({Buffer(x.data(), DType::F32, {1000})}, {Buffer(y.data(), DType::F32, {1000})});
  device->copy(y.data(), x.data(), 4000, nullptr);

  ASSERT_EQ(gpu.launches.size(), 2);
  const std::array<std::byte*, 2> addresses{x.data(), y.data()};
  EXPECT_EQ(std::memcmp(gpu.launches[0].parameters.data(), addresses.data(), sizeof addresses), 0);
  EXPECT_EQ(gpu.launches[0].geometry[3] % 64, 0);
  EXPECT_EQ(gpu.launches[1].kernel, "surefuse_copy");
}

class HipRuns : public HipDevice {
 protected:
  void SetUp() override { SUREFUSE_NEEDS(test::missing_hiprtc()); }

  /// The stand-in runs no code, so the output holds the right values from the start.
  static runtime::Statistics run() {
    const std::shared_ptr<Device> device = open();
    runtime::Executable executable(text::parse("input x: u8[4]\ny = x + 1\noutput y"), device, {});
    const Memory x(*device, 4);
    const Memory y(*device, 4);
    device->upload(x.data(), "abcd", 4);
    device->upload(y.data(), "bcde", 4);
    executable.run({Buffer(x.data(), DType::U8, {4})}, {Buffer(y.data(), DType::U8, {4})});
    return executable.statistics();
  }

  static std::string by_hand(const std::string& kernel) {
    return "extern \"C\" __global__ void " + kernel + "(const char* x, char* y) { *y = *x; }";
  }

  static std::string compiled(const std::string& kernel) {
    return open_compiler(plan::find_target("gfx942"))->compile(kernel, by_hand(kernel), Format::Binary).code;
  }

  bool loaded_last(const std::string& code) const {
    return std::equal(code.begin(), code.end(), gpu.loaded.back());
  }

  TemporaryFolder folder;
};

TEST_F(HipRuns, TakeCachedCodeWithoutHiprtcButOnlyForTheSameGpu) {
  const ScopedVariable place("SUREFUSE_CACHE_DIR", folder.path());
  const ScopedVariable enabled("SUREFUSE_CACHE", "on");
  EXPECT_EQ(run().kernels_from_cache, 0);
  EXPECT_EQ(run().kernels_from_cache, 1);
  const ScopedVariable missing("SUREFUSE_HIPRTC", folder / "none.so");
  EXPECT_EQ(run().kernels_from_cache, 1);
  EXPECT_THAT(gpu.loaded, ::testing::Each(gpu.loaded.at(0))) << "equal code is kept at one address";
  gpu.architecture = "gfx90a";
  EXPECT_THAT(error_of(run), HasSubstr("SUREFUSE_HIPRTC"));
}

TEST_F(HipRuns, TakeASourceOrACodeObjectAsAReplacement) {
  run();
  const std::string kernel = gpu.launches.at(0).kernel;
  const std::string object = compiled(kernel);
  for (const auto& [extension, bytes] : {std::pair(".hip", by_hand(kernel)), std::pair(".hsaco", object)}) {
    const TemporaryFolder native;
    write_file(native / (kernel + extension), bytes);
    write_file(native / (kernel + ".json"), R"({"version": 1, "grid": [3, 2], "block": [64, 4]})");
    const ScopedVariable place("SUREFUSE_NATIVE_DIR", native.path());
    run();
    EXPECT_TRUE(loaded_last(object)) << extension;
    EXPECT_THAT(gpu.launches.back().geometry, ElementsAre(3, 2, 1, 64, 4, 1, 0));
  }

  write_file(folder / (kernel + ".hsaco"), object.substr(0, object.size() / 2));
  const ScopedVariable place("SUREFUSE_NATIVE_DIR", folder.path());
  EXPECT_THAT(error_of(run), HasSubstr("cut short"));
}

TEST_F(HipRuns, GiveTheSameCodeObjectEachTime) { EXPECT_TRUE(compiled("k") == compiled("k")); }

TEST_F(HipRuns, LeaveDumpsThatTheGpuAndTheSimulatorReplay) {
  SUREFUSE_NEEDS_NVRTC();
  {
    const ScopedVariable place("SUREFUSE_DUMP_DIR", folder.path());
    run();
  }
  const files::DumpedLaunch launch = files::read_manifest(folder.path()).value().at(0);
  EXPECT_EQ(read_file(folder / launch.name_of(launch.arguments.at(0)).file_name()), "abcd");
  EXPECT_THAT(read_file(folder / (launch.kernel + ".gfx942.hip")), HasSubstr(launch.kernel));

  const std::shared_ptr<Device> device = open();
  EXPECT_EQ(runtime::Replay(folder.path(), launch, std::nullopt, *device).run().contents.at(0), "abcd");
  EXPECT_EQ(gpu.launches.at(1).geometry, gpu.launches.at(0).geometry);
  EXPECT_THAT(test::run_surefuse({"replay", folder.path(), "--device", "sim"}).out,
              HasSubstr("the same as the dump"));
}

#if defined(SUREFUSE_HAS_HIP_HEADER) && HIP_VERSION_MAJOR >= 6

/// A type of HIP's header as we declare it.
template <class T>
struct Ours {
  using Type = std::conditional_t<std::is_enum_v<T>, int, T>;
};
template <class T>
struct Ours<T*> {
  using Type = typename Ours<T>::Type*;
};
template <>
struct Ours<const hipMemPoolProps> {
  using Type = const PoolProperties;
};
template <>
struct Ours<hipDeviceProp_t> {
  using Type = DeviceProperties;
};
template <class... Parameters>
struct Ours<hipError_t(Parameters...)> {
  using Type = Result(typename Ours<Parameters>::Type...);
};

// For C++ the header overloads this one.
using PoolAllocator = hipError_t(void**, size_t, hipMemPool_t, hipStream_t);
[[maybe_unused]] decltype(static_cast<PoolAllocator*>(::hipMallocFromPoolAsync)) hipMallocFromPoolAsync;

TEST(HipHeader, DeclaresEachFunctionAsWeDo) {
#define SUREFUSE_COMPARE(name, ...)                                                                     \
  EXPECT_TRUE((std::is_same_v<Ours<std::remove_pointer_t<decltype(name)>>::Type, Result(__VA_ARGS__)>)) \
      << #name;
  SUREFUSE_HIP_FUNCTIONS(SUREFUSE_COMPARE)
  EXPECT_TRUE((std::is_same_v<decltype(::hipGetErrorString), const char*(hipError_t)>));
}

TEST(HipHeader, HasOurConstants) {
  const std::pair<std::size_t, std::size_t> pairs[] = {
      {kSuccess, hipSuccess},
      {kErrorNoDevice, hipErrorNoDevice},
      {kCopyToDevice, hipMemcpyHostToDevice},
      {kCopyToHost, hipMemcpyDeviceToHost},
      {kCopyWithinDevice, hipMemcpyDeviceToDevice},
      {kPoolReleaseThreshold, hipMemPoolAttrReleaseThreshold},
      {kCaptureModeRelaxed, hipStreamCaptureModeRelaxed},
      {kStreamNonBlocking, hipStreamNonBlocking},
      {kLaunchParameters, reinterpret_cast<std::size_t>(HIP_LAUNCH_PARAM_BUFFER_POINTER)},
      {kLaunchParameterBytes, reinterpret_cast<std::size_t>(HIP_LAUNCH_PARAM_BUFFER_SIZE)},
      {kLaunchEnd, reinterpret_cast<std::size_t>(HIP_LAUNCH_PARAM_END)},
      {sizeof(DeviceProperties), sizeof(hipDeviceProp_t)},
      {offsetof(DeviceProperties, name), offsetof(hipDeviceProp_t, name)},
      {offsetof(DeviceProperties, shared_bytes), offsetof(hipDeviceProp_t, sharedMemPerBlock)},
      {offsetof(DeviceProperties, wave_size), offsetof(hipDeviceProp_t, warpSize)},
      {offsetof(DeviceProperties, cache_bytes), offsetof(hipDeviceProp_t, l2CacheSize)},
      {offsetof(DeviceProperties, has_memory_pools), offsetof(hipDeviceProp_t, memoryPoolsSupported)},
      {offsetof(DeviceProperties, architecture), offsetof(hipDeviceProp_t, gcnArchName)},
      {sizeof(PoolProperties), sizeof(hipMemPoolProps)},
      {PoolProperties().allocation_type, hipMemAllocationTypePinned},
      {PoolProperties().location_type, hipMemLocationTypeDevice},
      {offsetof(PoolProperties, location_type), offsetof(hipMemPoolProps, location.type)},
      {offsetof(PoolProperties, device), offsetof(hipMemPoolProps, location.id)}};
  for (std::size_t i = 0; i < std::size(pairs); ++i)
    EXPECT_EQ(pairs[i].first, pairs[i].second) << "row " << i;
}

#else

TEST(HipHeader, DeclaresEachFunctionAsWeDo) {
  SUREFUSE_NEEDS(test::lacking("hip_runtime_api.h of ROCm 6 or later"));
}

#endif

}  // namespace
}  // namespace surefuse::backend::hip
