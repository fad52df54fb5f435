// The part of the CUDA driver API that Surefuse calls, declared here so that building needs no toolkit.
// A test compares every signature and constant with `cuda.h`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

// The driver's own opaque types, so that the signatures can be compared.
struct CUctx_st;
struct CUevent_st;
struct CUfunc_st;
struct CUgraph_st;
struct CUgraphExec_st;
struct CUmemPoolHandle_st;
struct CUmod_st;
struct CUstream_st;
struct CUtensorMap_st;

namespace surefuse::backend::cuda {

using Address = unsigned long long;
using Result = int;

constexpr Result kSuccess = 0;
constexpr Result kErrorNoDevice = 100;
constexpr Result kErrorLaunchFailed = 719;

constexpr int kDeviceProcessors = 16;
constexpr int kDeviceCacheBytes = 38;
constexpr int kDeviceCapabilityMajor = 75;
constexpr int kDeviceCapabilityMinor = 76;
constexpr int kDeviceMostSharedBytes = 97;
constexpr int kDeviceHasMemoryPools = 115;
constexpr int kDeviceHasClusters = 120;
constexpr int kFunctionDynamicSharedBytes = 8;
constexpr int kPoolReleaseThreshold = 4;
constexpr int kCaptureModeRelaxed = 2;
constexpr int kTensorMapPromote128Bytes = 2;
constexpr unsigned kStreamNonBlocking = 1;

// Keys in the last argument of `cuLaunchKernel`.
constexpr std::size_t kLaunchEnd = 0;
constexpr std::size_t kLaunchParameters = 1;
constexpr std::size_t kLaunchParameterBytes = 2;

/// `CUmemPoolProps`, for memory on one device. What lies in `rest` is 0 by default.
struct PoolProperties {
  int allocation_type = 1;  // pinned
  int handle_types = 0;     // none
  int location_type = 1;    // a device
  int device = 0;
  void* security_attributes = nullptr;
  unsigned char rest[64] = {};
};

/// `CUlaunchAttribute`, as the one that makes a launch a programmatic dependent one.
struct DependentLaunchAttribute {
  int id = 6;  // programmatic stream serialization
  int padding = 0;
  alignas(8) int value[16] = {1};
};

/// `CUlaunchConfig`
struct LaunchConfiguration {
  unsigned grid[3];
  unsigned block[3];
  unsigned shared_bytes;
  CUstream_st* stream;
  DependentLaunchAttribute* attributes;
  unsigned attribute_count;
};

// X(name, exported symbol, parameters...). An enumeration is passed as an `int`.
#define SUREFUSE_CUDA_FUNCTIONS(X)                                                                          \
  X(cuInit, cuInit, unsigned)                                                                               \
  X(cuDriverGetVersion, cuDriverGetVersion, int*)                                                           \
  X(cuGetErrorName, cuGetErrorName, Result, const char**)                                                   \
  X(cuGetErrorString, cuGetErrorString, Result, const char**)                                               \
  X(cuDeviceGetCount, cuDeviceGetCount, int*)                                                               \
  X(cuDeviceGet, cuDeviceGet, int*, int)                                                                    \
  X(cuDeviceGetName, cuDeviceGetName, char*, int, int)                                                      \
  X(cuDeviceGetAttribute, cuDeviceGetAttribute, int*, int, int)                                             \
  X(cuDevicePrimaryCtxRetain, cuDevicePrimaryCtxRetain, CUctx_st**, int)                                    \
  X(cuCtxGetCurrent, cuCtxGetCurrent, CUctx_st**)                                                           \
  X(cuCtxPushCurrent, cuCtxPushCurrent_v2, CUctx_st*)                                                       \
  X(cuCtxPopCurrent, cuCtxPopCurrent_v2, CUctx_st**)                                                        \
  X(cuCtxSynchronize, cuCtxSynchronize)                                                                     \
  X(cuModuleLoadData, cuModuleLoadData, CUmod_st**, const void*)                                            \
  X(cuModuleGetGlobal, cuModuleGetGlobal_v2, Address*, std::size_t*, CUmod_st*, const char*)                \
  X(cuModuleGetFunction, cuModuleGetFunction, CUfunc_st**, CUmod_st*, const char*)                          \
  X(cuFuncSetAttribute, cuFuncSetAttribute, CUfunc_st*, int, int)                                           \
  X(cuLaunchKernel, cuLaunchKernel, CUfunc_st*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
    unsigned, CUstream_st*, void**, void**)                                                                 \
  X(cuLaunchKernelEx, cuLaunchKernelEx, const LaunchConfiguration*, CUfunc_st*, void**, void**)             \
  X(cuModuleUnload, cuModuleUnload, CUmod_st*)                                                              \
  X(cuOccupancyMaxPotentialClusterSize, cuOccupancyMaxPotentialClusterSize, int*, CUfunc_st*,               \
    const LaunchConfiguration*)                                                                             \
  X(cuMemPoolCreate, cuMemPoolCreate, CUmemPoolHandle_st**, const PoolProperties*)                          \
  X(cuMemPoolDestroy, cuMemPoolDestroy, CUmemPoolHandle_st*)                                                \
  X(cuMemPoolSetAttribute, cuMemPoolSetAttribute, CUmemPoolHandle_st*, int, void*)                          \
  X(cuMemAllocFromPoolAsync, cuMemAllocFromPoolAsync, Address*, std::size_t, CUmemPoolHandle_st*,           \
    CUstream_st*)                                                                                           \
  X(cuMemFreeAsync, cuMemFreeAsync, Address, CUstream_st*)                                                  \
  X(cuMemAlloc, cuMemAlloc_v2, Address*, std::size_t)                                                       \
  X(cuMemFree, cuMemFree_v2, Address)                                                                       \
  X(cuMemcpyHtoD, cuMemcpyHtoD_v2, Address, const void*, std::size_t)                                       \
  X(cuMemcpyDtoH, cuMemcpyDtoH_v2, void*, Address, std::size_t)                                             \
  X(cuMemcpyDtoDAsync, cuMemcpyDtoDAsync_v2, Address, Address, std::size_t, CUstream_st*)                   \
  X(cuStreamCreate, cuStreamCreate, CUstream_st**, unsigned)                                                \
  X(cuStreamDestroy, cuStreamDestroy_v2, CUstream_st*)                                                      \
  X(cuStreamSynchronize, cuStreamSynchronize, CUstream_st*)                                                 \
  X(cuStreamBeginCapture, cuStreamBeginCapture_v2, CUstream_st*, int)                                       \
  X(cuStreamIsCapturing, cuStreamIsCapturing, CUstream_st*, int*)                                           \
  X(cuStreamEndCapture, cuStreamEndCapture, CUstream_st*, CUgraph_st**)                                     \
  X(cuThreadExchangeStreamCaptureMode, cuThreadExchangeStreamCaptureMode, int*)                             \
  X(cuGraphInstantiateWithFlags, cuGraphInstantiateWithFlags, CUgraphExec_st**, CUgraph_st*,                \
    unsigned long long)                                                                                     \
  X(cuGraphLaunch, cuGraphLaunch, CUgraphExec_st*, CUstream_st*)                                            \
  X(cuGraphExecDestroy, cuGraphExecDestroy, CUgraphExec_st*)                                                \
  X(cuGraphDestroy, cuGraphDestroy, CUgraph_st*)                                                            \
  X(cuEventCreate, cuEventCreate, CUevent_st**, unsigned)                                                   \
  X(cuEventDestroy, cuEventDestroy_v2, CUevent_st*)                                                         \
  X(cuEventRecord, cuEventRecord, CUevent_st*, CUstream_st*)                                                \
  X(cuEventElapsedTime, cuEventElapsedTime, float*, CUevent_st*, CUevent_st*)

struct Driver {
  /// Throws an `Error` of the form "cannot `action`: the driver's reason" unless the result is a success.
  void check(Result result, const char* action) const {
    if (result != kSuccess) fail_to(result, action);
  }
  [[noreturn]] void fail_to(Result result, const std::string& action) const;

#define SUREFUSE_DECLARE(name, symbol, ...) Result (*name)(__VA_ARGS__) = nullptr;
  SUREFUSE_CUDA_FUNCTIONS(SUREFUSE_DECLARE)
#undef SUREFUSE_DECLARE
  /// Null in a driver before CUDA 12.4.
  Result (*cuFuncGetParamInfo)(CUfunc_st*, std::size_t, std::size_t*, std::size_t*) = nullptr;
  /// Null in a driver before CUDA 12.0.
  Result (*cuTensorMapEncodeTiled)(CUtensorMap_st*, int, std::uint32_t, void*, const std::uint64_t*,
                                   const std::uint64_t*, const std::uint32_t*, const std::uint32_t*, int, int,
                                   int, int) = nullptr;
};

constexpr const char* kDriverLibrary = "libcuda.so.1";

/// The 12 of a driver for CUDA 12.4, if there is one. This does not start it.
std::optional<int> installed_major_version();

/// The library stays loaded. Throws an `Error` that says why there is no usable driver or no GPU.
Driver open_driver(const std::string& library = kDriverLibrary);

}  // namespace surefuse::backend::cuda
