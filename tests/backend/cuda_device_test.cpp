// What the CUDA device asks of the driver, seen by a stand-in. `device_test.cpp` runs it on a real GPU.
#include "backend/cuda/cuda_device.h"

#include <gmock/gmock.h>

#include <map>
#include <set>
#include <utility>

#include "backend/cuda/gpu_target.h"
#include "support/error.h"
#include "testing/devices.h"
#include "testing/errors.h"

namespace surefuse::backend::cuda {
namespace {

using test::error_of;
using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

template <class T>
T* handle(std::uintptr_t number) {
  return reinterpret_cast<T*>(number);
}

/// The driver's functions take no context of ours, so the stand-in's state has to be global.
struct Record {
  std::vector<CUctx_st*> contexts{handle<CUctx_st>(7)};  // the caller's own is current
  int capture_mode = 0;
  bool has_pools = true;
  int capability = 90;
  int largest_cluster = 8;
  std::string failing;
  std::vector<std::string> calls;
  std::set<std::string> without_context;
  std::set<std::string> relaxed;
  std::string launch;
};
Record record;

Result note(const std::string& name) {
  record.calls.push_back(name);
  if (record.contexts.back() != handle<CUctx_st>(101)) record.without_context.insert(name);
  if (record.capture_mode == kCaptureModeRelaxed) record.relaxed.insert(name);
  return name == record.failing ? kErrorLaunchFailed : kSuccess;
}

template <class T>
Result give(T* place, std::type_identity_t<T> value) {
  *place = value;
  return kSuccess;
}

/// A function that makes an object gives a handle in its first parameter.
template <class First = int, class... Rest>
Result note_and_make(const char* name, First first = {}, Rest... /*rest*/) {
  if constexpr (std::is_pointer_v<std::remove_pointer_t<First>>)
    *first = reinterpret_cast<std::remove_pointer_t<First>>(1);
  if constexpr (std::is_same_v<First, Address*>) *first = kAlignment;
  return note(name);
}

Result note_launch(CUfunc_st* /*function*/, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned,
                   unsigned, unsigned shared, CUstream_st* stream, void** /*pointers*/, void** packed) {
  const std::string parameters(static_cast<char*>(packed[1]), *static_cast<std::size_t*>(packed[3]));
  record.launch = formatted("<<<{}, {}, {}, {}>>>({})", blocks, threads, shared,
                            reinterpret_cast<std::uintptr_t>(stream), parameters);
  return note("cuLaunchKernel");
}

/// Two GPUs of sm_90, whose primary contexts are 100 and 101.
Driver stand_in() {
  Driver driver;
#define SUREFUSE_STAND_IN(name, symbol, ...) \
  driver.name = [](auto... arguments) -> Result { return note_and_make(#name, arguments...); };
  SUREFUSE_CUDA_FUNCTIONS(SUREFUSE_STAND_IN)
  driver.cuGetErrorName = [](Result, const char** name) { return give(name, "NAME"); };
  driver.cuGetErrorString = [](Result, const char** reason) { return give(reason, "the reason"); };
  driver.cuDriverGetVersion = [](int* version) { return give(version, 12040); };
  driver.cuDeviceGetCount = [](int* count) { return give(count, 2); };
  driver.cuDeviceGet = [](int* device, int ordinal) { return give(device, ordinal); };
  driver.cuDeviceGetAttribute = [](int* value, int which, int) {
    const std::map<int, int> attributes{{kDeviceCapabilityMajor, record.capability / 10},
                                        {kDeviceCapabilityMinor, record.capability % 10},
                                        {kDeviceMostSharedBytes, 96 << 10},
                                        {kDeviceProcessors, 132},
                                        {kDeviceHasMemoryPools, record.has_pools},
                                        {kDeviceHasClusters, record.largest_cluster > 0}};
    return give(value, attributes.at(which));
  };
  driver.cuOccupancyMaxPotentialClusterSize = [](int* blocks, CUfunc_st*, const LaunchConfiguration*) {
    *blocks = record.largest_cluster;
    return note("cuOccupancyMaxPotentialClusterSize");
  };
  driver.cuDevicePrimaryCtxRetain = [](CUctx_st** context, int device) {
    return give(context, handle<CUctx_st>(100 + device));
  };
  driver.cuCtxGetCurrent = [](CUctx_st** context) { return give(context, record.contexts.back()); };
  driver.cuCtxPushCurrent = [](CUctx_st* context) { return give(&record.contexts.emplace_back(), context); };
  driver.cuCtxPopCurrent = [](CUctx_st** context) {
    *context = record.contexts.back();
    record.contexts.pop_back();
    return kSuccess;
  };
  driver.cuThreadExchangeStreamCaptureMode = [](int* mode) {
    return give(mode, std::exchange(record.capture_mode, *mode));
  };
  driver.cuEventElapsedTime = [](float* milliseconds, CUevent_st*, CUevent_st*) {
    return give(milliseconds, 250);
  };
  driver.cuLaunchKernel = note_launch;
  return driver;
}

class StandInDriver : public ::testing::Test {
 protected:
  void SetUp() override { record = {}; }

  void TearDown() override {
    EXPECT_THAT(record.without_context, IsEmpty());
    EXPECT_THAT(record.contexts, ElementsAre(handle<CUctx_st>(7)));
    EXPECT_EQ(record.capture_mode, 0);
  }

  static std::shared_ptr<Device> open() {
    std::shared_ptr<Device> device = open_cuda_device(stand_in(), 1);
    record.calls.clear();
    return device;
  }
};

TEST_F(StandInDriver, TakesTheLimitsOfAnUnknownGpuFromTheDriver) {
  for (const int capability : {70, 88, 990}) {
    record.capability = capability;
    const plan::Target target = open()->target();
    EXPECT_EQ(target.name, formatted("sm_{}", capability));
    EXPECT_EQ(target.shared_bytes, 96 << 10);
    EXPECT_EQ(target.copies_async, capability > 70);
    EXPECT_EQ(target.max_cluster, capability == 990 ? 8 : 1);
  }
}

TEST_F(StandInDriver, GivesTheDriverPtxWhenNoBinaryWouldRun) {
  SUREFUSE_NEEDS_NVRTC();
  record.capability = 95;
  EXPECT_EQ(open()->format(), Format::Binary);
  record.capability = 990;
  EXPECT_EQ(open()->format(), Format::Ptx);
}

TEST_F(StandInDriver, AsksHowLargeAClusterItCanLaunch) {
  for (const auto& [told, taken] : {std::pair(16, 8), {8, 8}, {7, 4}, {2, 2}, {0, 1}}) {
    record.largest_cluster = told;
    const plan::Target target = open()->target();
    EXPECT_EQ(target.max_cluster, taken);
    EXPECT_EQ(target.partitioned, taken < 8);
  }
  record.largest_cluster = 2;
  record.failing = "cuOccupancyMaxPotentialClusterSize";
  EXPECT_EQ(open()->target().max_cluster, 8);
}

TEST_F(StandInDriver, LaunchesWithTheEntrysGeometryOnTheCallersStream) {
  const auto kernel = open()->load({"f", 128, 4096}, "code");
  kernel->launch({.blocks = 5, .parameters = std::as_bytes(std::span("abc", 3)), .stream = handle<void>(9)});
  EXPECT_EQ(record.launch, "<<<5, 128, 4096, 9>>>(abc)");
  EXPECT_THAT(record.calls, Not(Contains("cuFuncSetAttribute")));
}

TEST_F(StandInDriver, LetsOnlyALaunchThatAsksForItStartEarly) {
  const auto kernel = open()->load({"f"}, "code");
  record.calls.clear();
  kernel->launch({.parameters = std::as_bytes(std::span("abc", 3))});
  kernel->launch({.parameters = std::as_bytes(std::span("abc", 3)), .is_dependent_launch = true});
  EXPECT_THAT(record.calls, ElementsAre("cuLaunchKernel", "cuLaunchKernelEx"));
}

TEST_F(StandInDriver, AsksForSharedMemoryPastTheDefaultLimit) {
  open()->load({"f", 1, 48 * 1024 + 1}, "code");
  EXPECT_THAT(record.calls, Contains("cuFuncSetAttribute"));
}

TEST_F(StandInDriver, SpoilsNoCaptureByLoadingOrByKeepingAPool) {
  open()->load({"f"}, "code");
  EXPECT_THAT(record.relaxed,
              ::testing::IsSupersetOf({"cuMemPoolCreate", "cuMemPoolSetAttribute", "cuMemPoolDestroy",
                                       "cuModuleLoadData", "cuModuleGetFunction"}));
}

TEST_F(StandInDriver, AllocatesOnTheStreamWithoutWaiting) {
  const auto device = open();
  { const Memory memory(*device, 1, handle<void>(9)); }
  EXPECT_THAT(record.calls, ElementsAre("cuMemAllocFromPoolAsync", "cuMemFreeAsync"));
}

TEST_F(StandInDriver, WaitsForTheStreamBeforeFreeingWhereThereAreNoPools) {
  record.has_pools = false;
  const auto device = open();
  { const Memory memory(*device, 1, handle<void>(9)); }
  EXPECT_THAT(record.calls, ElementsAre("cuMemAlloc", "cuStreamSynchronize", "cuMemFree"));
}

TEST_F(StandInDriver, TimesReplaysOfOneCapture) {
  int captures = 0;
  EXPECT_THAT(open()->time([&](Stream) { ++captures; }, 2), ElementsAre(0.25, 0.25));
  EXPECT_EQ(captures, 1);
  EXPECT_THAT(record.calls, AllOf(Contains("cuGraphLaunch").Times(3), Contains("cuEventDestroy").Times(3)));
}

TEST_F(StandInDriver, EndsACaptureWhoseWorkFails) {
  EXPECT_EQ(error_of([] { open()->time([](Stream) { fail("no work"); }, 1); }), "no work");
  EXPECT_THAT(record.calls, AllOf(Contains("cuStreamEndCapture"), Contains("cuStreamDestroy")));
}

TEST_F(StandInDriver, KnowsAGpusArchitectureWithoutMakingAContext) {
  record.capability = 61;
  Driver old = stand_in();
  old.cuDevicePrimaryCtxRetain = nullptr;
  EXPECT_EQ(architecture_of(old, find_gpu(old, 1)), "sm_61");
}

TEST_F(StandInDriver, SaysWhatFailedAndWhy) {
  record.failing = "cuModuleLoadData";
  EXPECT_THAT(
      error_of([] { open()->load({"f"}, "code"); }),
      AllOf(HasSubstr("cannot load kernel f"), HasSubstr("CUDA 12.4"), HasSubstr("the reason (NAME)")));
  record.failing = "cuStreamSynchronize";
  EXPECT_THAT(error_of([] { open()->synchronize(nullptr); }), HasSubstr("an index is out of range"));
  EXPECT_THAT(error_of([] { open_cuda_device(stand_in(), 2); }), HasSubstr("there is no device cuda:2"));
}

}  // namespace
}  // namespace surefuse::backend::cuda
