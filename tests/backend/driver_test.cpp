#include "backend/cuda/driver.h"

#include <gmock/gmock.h>

#include <cstring>
#include <type_traits>

#include "backend/compiler.h"
#include "support/files.h"
#include "testing/errors.h"

#ifdef SUREFUSE_HAS_CUDA_HEADER
#include <cuda.h>
#endif

namespace surefuse::backend::cuda {
namespace {

using test::error_of;
using ::testing::AllOf;
using ::testing::HasSubstr;

TEST(Driver, SaysWhatToDoWhenItIsMissing) {
  const TemporaryFolder folder;
  EXPECT_THAT(error_of([&] { open_driver(folder / "libcuda.so.1"); }),
              AllOf(HasSubstr("the NVIDIA driver is missing"), HasSubstr("'cpu' and 'sim' need no GPU")));
}

std::string error_of_driver_made_from(const std::string& source) {
  const TemporaryFolder folder;
  write_file(folder / "libcuda.so.1", open_compiler({})->compile("driver", source, Format::Binary).code);
  return error_of([&] { open_driver(folder / "libcuda.so.1"); });
}

TEST(Driver, NamesAFunctionThatAnOldOneLacks) {
  EXPECT_THAT(error_of_driver_made_from("extern \"C\" int cuInit() { return 0; }"),
              HasSubstr("too old: it has no function 'cuDriverGetVersion'"));
}

TEST(Driver, SaysWhenThereIsNoGpu) {
#define SUREFUSE_DEFINE(name, symbol, ...) "extern \"C\" int " #symbol "() { return 100; }\n"
  EXPECT_THAT(error_of_driver_made_from(SUREFUSE_CUDA_FUNCTIONS(SUREFUSE_DEFINE)), HasSubstr("finds no GPU"));
}

#ifdef SUREFUSE_HAS_CUDA_HEADER

/// A type of `cuda.h` as we declare it.
template <class T>
struct Ours {
  using Type = std::conditional_t<std::is_enum_v<T>, int, T>;
};
template <class T>
struct Ours<T*> {
  using Type = typename Ours<T>::Type*;
};
template <>
struct Ours<const CUmemPoolProps> {
  using Type = const PoolProperties;
};
template <>
struct Ours<const CUlaunchConfig> {
  using Type = const LaunchConfiguration;
};
template <class... Parameters>
struct Ours<CUresult(Parameters...)> {
  using Type = Result(typename Ours<Parameters>::Type...);
};

TEST(Driver, DeclaresEachFunctionAsTheToolkitDoes) {
#define SUREFUSE_COMPARE_TYPE(name, symbol, ...) \
  EXPECT_TRUE((std::is_same_v<Ours<decltype(::name)>::Type, Result(__VA_ARGS__)>)) << #name;
  SUREFUSE_CUDA_FUNCTIONS(SUREFUSE_COMPARE_TYPE)
  EXPECT_TRUE((std::is_same_v<Ours<decltype(::cuTensorMapEncodeTiled)>::Type*,
                              decltype(Driver::cuTensorMapEncodeTiled)>));
}

TEST(Driver, BindsTheSymbolsThatTheToolkitWould) {
// Drivers before CUDA 12.8 have only the first version of this one, and later ones keep it.
#undef cuEventElapsedTime
#define SUREFUSE_SPELL(name) #name
#define SUREFUSE_COMPARE_SYMBOL(name, symbol, ...) EXPECT_STREQ(SUREFUSE_SPELL(name), #symbol);
  SUREFUSE_CUDA_FUNCTIONS(SUREFUSE_COMPARE_SYMBOL)
}

TEST(Driver, HasTheToolkitsConstants) {
  EXPECT_EQ(kSuccess, CUDA_SUCCESS);
  EXPECT_EQ(kErrorNoDevice, CUDA_ERROR_NO_DEVICE);
  EXPECT_EQ(kErrorLaunchFailed, CUDA_ERROR_LAUNCH_FAILED);
  EXPECT_EQ(kDeviceCacheBytes, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
  EXPECT_EQ(kDeviceCapabilityMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  EXPECT_EQ(kDeviceCapabilityMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  EXPECT_EQ(kDeviceHasMemoryPools, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED);
  EXPECT_EQ(kDeviceMostSharedBytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  EXPECT_EQ(kDeviceHasClusters, CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH);
  EXPECT_EQ(kFunctionDynamicSharedBytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  EXPECT_EQ(kPoolReleaseThreshold, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD);
  EXPECT_EQ(kCaptureModeRelaxed, CU_STREAM_CAPTURE_MODE_RELAXED);
  EXPECT_EQ(kTensorMapPromote128Bytes, CU_TENSOR_MAP_L2_PROMOTION_L2_128B);
  EXPECT_EQ(kStreamNonBlocking, CU_STREAM_NON_BLOCKING);
  EXPECT_EQ(reinterpret_cast<void*>(kLaunchEnd), CU_LAUNCH_PARAM_END);
  EXPECT_EQ(reinterpret_cast<void*>(kLaunchParameters), CU_LAUNCH_PARAM_BUFFER_POINTER);
  EXPECT_EQ(reinterpret_cast<void*>(kLaunchParameterBytes), CU_LAUNCH_PARAM_BUFFER_SIZE);
}

TEST(Driver, LaysOutAPoolsPropertiesAsTheToolkitDoes) {
  CUmemPoolProps theirs{};
  theirs.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  theirs.location = {CU_MEM_LOCATION_TYPE_DEVICE, 3};
  const PoolProperties ours{.device = 3};
  EXPECT_EQ(std::string_view(reinterpret_cast<const char*>(&ours), sizeof(ours)),
            std::string_view(reinterpret_cast<const char*>(&theirs), sizeof(theirs)));
}

TEST(Driver, LaysOutAnEarlyLaunchAsTheToolkitDoes) {
  CUlaunchAttribute attribute;
  std::memset(&attribute, 0, sizeof(attribute));
  attribute.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
  attribute.value.programmaticStreamSerializationAllowed = 1;
  const DependentLaunchAttribute early;
  EXPECT_EQ(std::string_view(reinterpret_cast<const char*>(&early), sizeof(early)),
            std::string_view(reinterpret_cast<const char*>(&attribute), sizeof(attribute)));
  EXPECT_EQ(sizeof(LaunchConfiguration), sizeof(CUlaunchConfig));
  EXPECT_EQ(offsetof(LaunchConfiguration, block), offsetof(CUlaunchConfig, blockDimX));
  EXPECT_EQ(offsetof(LaunchConfiguration, shared_bytes), offsetof(CUlaunchConfig, sharedMemBytes));
  EXPECT_EQ(offsetof(LaunchConfiguration, stream), offsetof(CUlaunchConfig, hStream));
  EXPECT_EQ(offsetof(LaunchConfiguration, attributes), offsetof(CUlaunchConfig, attrs));
  EXPECT_EQ(offsetof(LaunchConfiguration, attribute_count), offsetof(CUlaunchConfig, numAttrs));
}

#else

TEST(Driver, DeclaresEachFunctionAsTheToolkitDoes) { GTEST_SKIP() << "there is no cuda.h to compare with"; }

#endif

}  // namespace
}  // namespace surefuse::backend::cuda
