// Calls about the device and its one context.
#include <algorithm>
#include <cstdio>

#include "intercept/simulated/device.h"
#include "stand_ins/simulate/stand_in.h"

namespace surefuse::intercept {
namespace {

constexpr int kHeapLimit = 2;
constexpr int kLeastPriority = 0;
constexpr int kGreatestPriority = -5;

void* const kContext = reinterpret_cast<void*>(0xc0);

// A program may ask for a second GPU to see whether there is one, so this is no finding.
void require_device(int ordinal) {
  if (ordinal != 0) throw CudaError{abi::kInvalidDevice};
}

std::size_t& limit(StandIn& s, int which) {
  static std::array<std::size_t, 7> limits{1024, 1 << 20, 0, 0, 2048, 64, 0};
  if (which < 0 || which >= std::ssize(limits)) refuse(abi::kInvalidValue, "there is no limit {}", which);
  return which == kHeapLimit ? s.gpu.memory.heap_limit : limits[which];
}

void give_text(std::string_view text, char* buffer, int size) {
  std::snprintf(&out(buffer), std::max(size, 0), "%.*s", static_cast<int>(text.size()), text.data());
}

void give_priorities(int* least, int* greatest) {
  if (least != nullptr) *least = kLeastPriority;
  if (greatest != nullptr) *greatest = kGreatestPriority;
}

unsigned device_flags = 0;

}  // namespace

SUREFUSE_CALLS(cudaGetDeviceCount, cuDeviceGetCount, (int* count), out(count) = 1)
SUREFUSE_CALLS(cudaGetDevice, cuCtxGetDevice, (int* ordinal), out(ordinal) = 0)
SUREFUSE_CALLS(cudaChooseDevice, cuCtxGetDevice_v2, (int* ordinal), out(ordinal) = 0)
SUREFUSE_CALL(cuDeviceGet, (int* handle, int ordinal), require_device(ordinal), out(handle) = 0)
SUREFUSE_CALL(cudaSetDevice, (int ordinal), require_device(ordinal))
SUREFUSE_CALL(cudaInitDevice, (int ordinal), require_device(ordinal))
SUREFUSE_CALLS(cudaDriverGetVersion, cuDriverGetVersion, (int* version), out(version) = device::kCudaVersion)
SUREFUSE_CALL(cudaRuntimeGetVersion, (int* version), out(version) = device::kCudaVersion)

SUREFUSE_CALLS(cudaDeviceGetAttribute, cuDeviceGetAttribute, (int* value, int which, int ordinal),
               require_device(ordinal), out(value) = device::attribute(which))
SUREFUSE_CALL(cudaGetDeviceProperties, (char* properties, int ordinal), require_device(ordinal),
              device::describe(&out(properties), 13))
SUREFUSE_CALL(cudaGetDeviceProperties_v2, (char* properties, int ordinal), require_device(ordinal),
              device::describe(&out(properties), 12))
SUREFUSE_CALL(cuDeviceGetName, (char* name, int size), give_text(device::kName, name, size))
SUREFUSE_CALLS(cudaDeviceGetPCIBusId, cuDeviceGetPCIBusId, (char* name, int size),
               give_text("0000:00:00.0", name, size))
SUREFUSE_CALLS(cuDeviceGetUuid, cuDeviceGetUuid_v2, (std::array<char, 16> * id), out(id) = {})
SUREFUSE_CALL(cuDeviceTotalMem_v2, (std::size_t * bytes), out(bytes) = device::kMemoryBytes)
SUREFUSE_CALL(cuDeviceComputeCapability, (int* major, int* minor), out(major) = device::kCapability / 10,
              out(minor) = device::kCapability % 10)
SUREFUSE_CALLS(cudaDeviceCanAccessPeer, cuDeviceCanAccessPeer, (int* can), out(can) = 0)
SUREFUSE_CALLS(cudaDeviceGetStreamPriorityRange, cuCtxGetStreamPriorityRange, (int* least, int* greatest),
               give_priorities(least, greatest))
SUREFUSE_CALLS(cudaDeviceGetLimit, cuCtxGetLimit, (std::size_t * value, int which),
               out(value) = limit(s, which))
SUREFUSE_CALLS(cudaDeviceSetLimit, cuCtxSetLimit, (int which, std::size_t value), limit(s, which) = value)
SUREFUSE_CALLS(cudaGetDeviceFlags, cuCtxGetFlags, (unsigned* flags), out(flags) = device_flags)
SUREFUSE_CALLS(cudaSetDeviceFlags, cuCtxSetFlags, (unsigned flags), device_flags = flags)
SUREFUSE_CALLS(cudaDeviceGetCacheConfig, cuCtxGetCacheConfig, (int* preference), out(preference) = 0)

SUREFUSE_CALLS(cudaDeviceSynchronize, cuCtxSynchronize, (), s.queues.finish_all())
SUREFUSE_CALLS(cudaThreadSynchronize, cuCtxSynchronize_v2, (), s.queues.finish_all())
SUREFUSE_CALLS(cudaDeviceReset, cuDevicePrimaryCtxReset_v2, (), s.reset())

// Every context is the same one, which lasts as long as the process.
SUREFUSE_CALLS(cuCtxCreate_v2, cuCtxCreate_v3, (void** context), out(context) = kContext)
SUREFUSE_CALLS(cuCtxCreate_v4, cuDevicePrimaryCtxRetain, (void** context), out(context) = kContext)
SUREFUSE_CALL(cuCtxGetCurrent, (void** context), out(context) = kContext)
SUREFUSE_CALL(cuStreamGetCtx, (Stream, void** context), out(context) = kContext)
SUREFUSE_CALL(cuCtxPopCurrent_v2, (void** context), if (context != nullptr) * context = kContext)
SUREFUSE_CALL(cuCtxGetApiVersion, (void*, unsigned* version), out(version) = 3020)
SUREFUSE_CALL(cuDevicePrimaryCtxGetState, (int, unsigned* flags, int* is_active), out(flags) = device_flags,
              out(is_active) = 1)
SUREFUSE_CALLS(cuCtxDestroy_v2, cuDevicePrimaryCtxRelease_v2, (),
               s.gpu.streams.wait_on_host(s.gpu.streams.all()), s.queues.show_printed())

SUREFUSE_HINT(cuInit)
SUREFUSE_HINT(cuCtxSetCurrent)
SUREFUSE_HINT(cuCtxPushCurrent_v2)
SUREFUSE_HINT(cuDevicePrimaryCtxSetFlags_v2)
SUREFUSE_HINT(cudaDeviceSetCacheConfig)
SUREFUSE_HINT(cuCtxSetCacheConfig)
SUREFUSE_HINT(cudaDeviceSetSharedMemConfig)
SUREFUSE_HINT(cudaCtxResetPersistingL2Cache)
SUREFUSE_HINT(cuCtxResetPersistingL2Cache)
SUREFUSE_HINT(cudaProfilerStart)
SUREFUSE_HINT(cudaProfilerStop)
SUREFUSE_HINT(cuProfilerStart)
SUREFUSE_HINT(cuProfilerStop)

}  // namespace surefuse::intercept
