// The part of the HIP runtime's API that Surefuse calls, declared here so that building needs no ROCm.
// A test compares every signature, constant and structure with `hip_runtime_api.h`.
#pragma once

#include <cstddef>
#include <string>

#include "backend/cuda/driver.h"

// The runtime's own opaque types, so that the signatures can be compared.
struct hipGraphExec;
struct ihipEvent_t;
struct ihipGraph;
struct ihipMemPoolHandle_t;
struct ihipModule_t;
struct ihipModuleSymbol_t;
struct ihipStream_t;

namespace surefuse::backend::hip {

using Result = int;

constexpr Result kSuccess = 0;
constexpr Result kErrorNoDevice = 100;

constexpr int kCopyToDevice = 1;
constexpr int kCopyToHost = 2;
constexpr int kCopyWithinDevice = 3;
constexpr int kPoolReleaseThreshold = 4;
constexpr int kCaptureModeRelaxed = 2;
constexpr unsigned kStreamNonBlocking = 1;

// Keys in the last argument of `hipModuleLaunchKernel`. The end is not CUDA's.
constexpr std::size_t kLaunchParameters = 1;
constexpr std::size_t kLaunchParameterBytes = 2;
constexpr std::size_t kLaunchEnd = 3;

/// `hipMemPoolProps`, which copies CUDA's.
using PoolProperties = cuda::PoolProperties;

/// `hipDeviceProp_t` since ROCm 6, with only the fields that are read.
struct alignas(8) DeviceProperties {
  char name[256];
  char before_shared[40];
  std::size_t shared_bytes;  // for a block
  int registers;
  int wave_size;
  char before_cache[304];
  int cache_bytes;
  char before_pools[124];
  int has_memory_pools;
  char before_architecture[412];
  char architecture[256];  // with its features: "gfx90a:sramecc+:xnack-"
  char rest[56];
};

// X(name, parameters...). An enumeration is passed as an `int`.
#define SUREFUSE_HIP_FUNCTIONS(X)                                                                           \
  X(hipRuntimeGetVersion, int*)                                                                             \
  X(hipGetLastError)                                                                                        \
  X(hipGetDeviceCount, int*)                                                                                \
  X(hipGetDevice, int*)                                                                                     \
  X(hipSetDevice, int)                                                                                      \
  X(hipGetDevicePropertiesR0600, DeviceProperties*, int)                                                    \
  X(hipDeviceSynchronize)                                                                                   \
  X(hipModuleLoadData, ihipModule_t**, const void*)                                                         \
  X(hipModuleGetFunction, ihipModuleSymbol_t**, ihipModule_t*, const char*)                                 \
  X(hipModuleLaunchKernel, ihipModuleSymbol_t*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
    unsigned, ihipStream_t*, void**, void**)                                                                \
  X(hipMemPoolCreate, ihipMemPoolHandle_t**, const PoolProperties*)                                         \
  X(hipMemPoolDestroy, ihipMemPoolHandle_t*)                                                                \
  X(hipMemPoolSetAttribute, ihipMemPoolHandle_t*, int, void*)                                               \
  X(hipMallocFromPoolAsync, void**, std::size_t, ihipMemPoolHandle_t*, ihipStream_t*)                       \
  X(hipFreeAsync, void*, ihipStream_t*)                                                                     \
  X(hipMalloc, void**, std::size_t)                                                                         \
  X(hipFree, void*)                                                                                         \
  X(hipMemcpy, void*, const void*, std::size_t, int)                                                        \
  X(hipMemcpyAsync, void*, const void*, std::size_t, int, ihipStream_t*)                                    \
  X(hipStreamCreateWithFlags, ihipStream_t**, unsigned)                                                     \
  X(hipStreamDestroy, ihipStream_t*)                                                                        \
  X(hipStreamSynchronize, ihipStream_t*)                                                                    \
  X(hipStreamBeginCapture, ihipStream_t*, int)                                                              \
  X(hipStreamIsCapturing, ihipStream_t*, int*)                                                              \
  X(hipStreamEndCapture, ihipStream_t*, ihipGraph**)                                                        \
  X(hipThreadExchangeStreamCaptureMode, int*)                                                               \
  X(hipGraphInstantiateWithFlags, hipGraphExec**, ihipGraph*, unsigned long long)                           \
  X(hipGraphLaunch, hipGraphExec*, ihipStream_t*)                                                           \
  X(hipGraphExecDestroy, hipGraphExec*)                                                                     \
  X(hipGraphDestroy, ihipGraph*)                                                                            \
  X(hipEventCreateWithFlags, ihipEvent_t**, unsigned)                                                       \
  X(hipEventDestroy, ihipEvent_t*)                                                                          \
  X(hipEventRecord, ihipEvent_t*, ihipStream_t*)                                                            \
  X(hipEventElapsedTime, float*, ihipEvent_t*, ihipEvent_t*)

struct Runtime {
  /// Throws an `Error` of the form "cannot `action`: the runtime's reason" unless the result is a success.
  void check(Result result, const char* action) const {
    if (result != kSuccess) fail_to(result, action);
  }
  [[noreturn]] void fail_to(Result result, const std::string& action) const;

#define SUREFUSE_DECLARE(name, ...) Result (*name)(__VA_ARGS__) = nullptr;
  SUREFUSE_HIP_FUNCTIONS(SUREFUSE_DECLARE)
#undef SUREFUSE_DECLARE
  const char* (*hipGetErrorString)(Result) = nullptr;
};

/// Whether the operating system has a driver for AMD's GPUs, which is far quicker to ask than the runtime.
bool has_kernel_driver();

/// Searches for the library unless it is given; it stays loaded. Throws an `Error` that says why there is no
/// usable runtime or no GPU.
Runtime open_runtime(std::string library = {});

}  // namespace surefuse::backend::hip
