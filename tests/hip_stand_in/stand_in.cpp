#include "hip_stand_in/stand_in.h"

#include <cstdlib>
#include <cstring>
#include <deque>
#include <utility>

#include "backend/hip/runtime.h"

using namespace surefuse::backend::hip;
using surefuse::test::StandIn;

namespace {

constexpr Result kInvalid = 1;
constexpr float kMillisecondsPerReplay = 2;

StandIn state;
std::deque<std::string> kernel_names;
int capture_mode = 0;
float clock_reading = 0;

/// Every function goes through this. `work` says whether its arguments were good.
template <class Work>
Result serve(const char* function, Work work) {
  state.calls.emplace_back(function);
  if (state.failing != function && work()) return kSuccess;
  return state.last_error = kInvalid;
}

template <class Object>
bool create(Object** object, std::size_t bytes = sizeof(float)) {
  *object = static_cast<Object*>(std::aligned_alloc(256, (bytes + 255) / 256 * 256));
  return state.alive.insert(*object).second;
}

bool destroy(void* object) {
  if (state.alive.erase(object) == 0) return false;
  std::free(object);
  return true;
}

bool exists(void* object) { return state.alive.contains(object); }
bool is_gpu_memory(const void* at) { return exists(const_cast<void*>(at)); }
bool may_call_during_capture() { return state.capturing == nullptr || capture_mode == kCaptureModeRelaxed; }

bool read_parameters(void** extra, std::vector<std::byte>& parameters) {
  if (extra == nullptr) return true;
  const auto key = [&](int i) { return reinterpret_cast<std::size_t>(extra[i]); };
  const auto* first = static_cast<std::byte*>(extra[1]);
  parameters.assign(first, first + *static_cast<std::size_t*>(extra[3]));
  return key(0) == kLaunchParameters && key(2) == kLaunchParameterBytes && key(4) == kLaunchEnd;
}

}  // namespace

#define SERVE(...)                                          \
  {                                                         \
    return serve(__func__, [&]() -> bool { __VA_ARGS__; }); \
  }

extern "C" {

// A definition that differs from Surefuse's declaration does not compile.
#define DECLARE(name, ...) Result name(__VA_ARGS__);
SUREFUSE_HIP_FUNCTIONS(DECLARE)

StandIn* stand_in_state() { return &state; }
const char* hipGetErrorString(Result) { return "refused by the stand-in"; }
Result hipGetLastError() { return std::exchange(state.last_error, 0); }

Result hipGetDeviceCount(int* count) {
  *count = state.gpus;
  return state.gpus == 0 ? kErrorNoDevice : kSuccess;
}

// clang-format off
Result hipRuntimeGetVersion(int* version) SERVE(return (*version = 60342134))
Result hipGetDevice(int* gpu) SERVE(*gpu = state.current_gpu; return true)
Result hipSetDevice(int gpu) SERVE(state.current_gpu = gpu; return gpu < state.gpus)
Result hipDeviceSynchronize() SERVE(return state.capturing == nullptr)

Result hipGetDevicePropertiesR0600(DeviceProperties* properties, int gpu) SERVE(
  std::strcpy(properties->name, "Stand-in");
  std::strcpy(properties->architecture, state.architecture.c_str());
  properties->shared_bytes = state.shared_bytes;
  properties->wave_size = state.wave_size;
  properties->cache_bytes = 4 << 20;
  properties->has_memory_pools = state.has_pools;
  return gpu < state.gpus)

Result hipModuleLoadData(ihipModule_t** module, const void* code) SERVE(
  *module = static_cast<ihipModule_t*>(const_cast<void*>(code));
  state.loaded.push_back(static_cast<const char*>(code));
  return may_call_during_capture() && std::strncmp(static_cast<const char*>(code), "\177ELF", 4) == 0)

Result hipModuleGetFunction(ihipModuleSymbol_t** function, ihipModule_t* module, const char* name) SERVE(
  *function = reinterpret_cast<ihipModuleSymbol_t*>(&kernel_names.emplace_back(name));
  return module != nullptr)

Result hipModuleLaunchKernel(ihipModuleSymbol_t* function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                             unsigned by, unsigned bz, unsigned shared, ihipStream_t* stream, void** pointers,
                             void** extra) SERVE(
  StandIn::Launch& launch = state.launches.emplace_back();
  launch = {*reinterpret_cast<std::string*>(function), state.current_gpu, {gx, gy, gz, bx, by, bz, shared}, stream};
  launch.captured = stream != nullptr && stream == state.capturing;
  return pointers == nullptr && read_parameters(extra, launch.parameters))

Result hipMemPoolCreate(ihipMemPoolHandle_t** pool, const PoolProperties* wanted) SERVE(
  return state.has_pools && wanted->device == state.current_gpu && create(pool))
Result hipMemPoolDestroy(ihipMemPoolHandle_t* pool) SERVE(return destroy(pool))
Result hipMemPoolSetAttribute(ihipMemPoolHandle_t* pool, int, void*) SERVE(return exists(pool))
Result hipMallocFromPoolAsync(void** memory, std::size_t bytes, ihipMemPoolHandle_t* pool, ihipStream_t*) SERVE(
  return exists(pool) && create(memory, bytes))
Result hipFreeAsync(void* memory, ihipStream_t*) SERVE(return state.has_pools && destroy(memory))
Result hipMalloc(void** memory, std::size_t bytes) SERVE(return create(memory, bytes))
Result hipFree(void* memory) SERVE(return destroy(memory))

Result hipMemcpy(void* to, const void* from, std::size_t bytes, int direction) SERVE(
  std::memcpy(to, from, bytes);
  return direction == kCopyToDevice ? is_gpu_memory(to) : direction == kCopyToHost && is_gpu_memory(from))
Result hipMemcpyAsync(void* to, const void* from, std::size_t bytes, int direction, ihipStream_t*) SERVE(
  std::memcpy(to, from, bytes);
  return direction == kCopyWithinDevice)

Result hipStreamCreateWithFlags(ihipStream_t** stream, unsigned) SERVE(return create(stream))
Result hipStreamDestroy(ihipStream_t* stream) SERVE(return stream != state.capturing && destroy(stream))
Result hipStreamSynchronize(ihipStream_t* stream) SERVE(return stream == nullptr || stream != state.capturing)
Result hipStreamBeginCapture(ihipStream_t* stream, int) SERVE(return exists(state.capturing = stream))
Result hipStreamIsCapturing(ihipStream_t* stream, int* status) SERVE(
  *status = stream != nullptr && stream == state.capturing;
  return true)
Result hipStreamEndCapture(ihipStream_t* stream, ihipGraph** graph) SERVE(
  return std::exchange(state.capturing, nullptr) == stream && create(graph))
Result hipThreadExchangeStreamCaptureMode(int* mode) SERVE(std::swap(*mode, capture_mode); return true)

Result hipGraphInstantiateWithFlags(hipGraphExec** replay, ihipGraph* graph, unsigned long long) SERVE(
  return exists(graph) && create(replay))
Result hipGraphLaunch(hipGraphExec* replay, ihipStream_t* stream) SERVE(
  clock_reading += kMillisecondsPerReplay;
  return exists(replay) && exists(stream))
Result hipGraphExecDestroy(hipGraphExec* replay) SERVE(return destroy(replay))
Result hipGraphDestroy(ihipGraph* graph) SERVE(return destroy(graph))

Result hipEventCreateWithFlags(ihipEvent_t** event, unsigned) SERVE(return create(event))
Result hipEventDestroy(ihipEvent_t* event) SERVE(return destroy(event))
Result hipEventRecord(ihipEvent_t* event, ihipStream_t* stream) SERVE(
  *reinterpret_cast<float*>(event) = clock_reading;
  return exists(stream))
Result hipEventElapsedTime(float* milliseconds, ihipEvent_t* start, ihipEvent_t* end) SERVE(
  *milliseconds = *reinterpret_cast<float*>(end) - *reinterpret_cast<float*>(start);
  return true)
// clang-format on
}
