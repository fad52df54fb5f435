#include "backend/hip/hip_device.h"

#include <array>
#include <limits>
#include <mutex>
#include <set>

#include "backend/cuda/copy_kernel.h"
#include "backend/graph_timing.h"
#include "support/error.h"

namespace surefuse::backend {
namespace hip {
namespace {

ihipStream_t* handle_of(Stream stream) { return static_cast<ihipStream_t*>(stream); }

struct Gpu {
  Runtime runtime;
  int ordinal = 0;
};

/// Makes the GPU this thread's current one, and afterwards puts back the caller's.
class CurrentGpu {
 public:
  explicit CurrentGpu(const Gpu& gpu) noexcept : gpu_(gpu), callers_(gpu.ordinal) {
    // A failure here is reported by the call that needed the GPU.
    gpu_.runtime.hipGetDevice(&callers_);
    if (callers_ != gpu_.ordinal) gpu_.runtime.hipSetDevice(gpu_.ordinal);
  }
  ~CurrentGpu() {
    if (callers_ != gpu_.ordinal) gpu_.runtime.hipSetDevice(callers_);
  }
  CurrentGpu(const CurrentGpu&) = delete;
  CurrentGpu& operator=(const CurrentGpu&) = delete;

 private:
  const Gpu& gpu_;
  int callers_;
};

/// As `CurrentGpu`, for calls that the runtime otherwise refuses while any stream is being captured.
class OutsideCapture {
 public:
  explicit OutsideCapture(const Gpu& gpu) noexcept : runtime_(gpu.runtime), current_(gpu) {
    runtime_.hipThreadExchangeStreamCaptureMode(&mode_);
  }
  ~OutsideCapture() { runtime_.hipThreadExchangeStreamCaptureMode(&mode_); }

 private:
  const Runtime& runtime_;
  CurrentGpu current_;
  int mode_ = kCaptureModeRelaxed;
};

/// Neither its module nor its code is ever freed: a queued launch or a graph may outlive it, and the runtime
/// reads the code where it lies.
class HipKernel final : public Kernel {
 public:
  HipKernel(const Gpu& gpu, Entry entry, const std::string& code) : gpu_(gpu), entry_(std::move(entry)) {
    const OutsideCapture scope(gpu_);
    ihipModule_t* module = nullptr;
    check(gpu_.runtime.hipModuleLoadData(&module, keep_for_good(code)), "load");
    check(gpu_.runtime.hipModuleGetFunction(&function_, module, entry_.name.c_str()), "find");
  }

  void launch(const Launch& launch) const override {
    if (launch.blocks > std::numeric_limits<std::uint32_t>::max() / entry_.threads) {
      fail("kernel {} needs {} blocks of {} threads, and a HIP grid holds 2^32 - 1 threads", entry_.name,
           launch.blocks, entry_.threads);
    }
    std::size_t bytes = launch.parameters.size();
    std::array<void*, 5> extra{
        reinterpret_cast<void*>(kLaunchParameters), const_cast<std::byte*>(launch.parameters.data()),
        reinterpret_cast<void*>(kLaunchParameterBytes), &bytes, reinterpret_cast<void*>(kLaunchEnd)};
    const CurrentGpu current(gpu_);
    check(gpu_.runtime.hipModuleLaunchKernel(function_, launch.blocks, launch.blocks_y, launch.blocks_z,
                                             entry_.threads, entry_.threads_y, entry_.threads_z,
                                             entry_.shared_bytes, handle_of(launch.stream), nullptr,
                                             bytes > 0 ? extra.data() : nullptr),
          "launch");
  }

 private:
  static const char* keep_for_good(const std::string& code) {
    static std::mutex mutex;
    static auto& kept = *new std::set<std::string>;
    const std::lock_guard lock(mutex);
    return kept.insert(code).first->data();
  }

  void check(Result result, const char* verb) const {
    if (result != kSuccess) gpu_.runtime.fail_to(result, formatted("{} kernel {}", verb, entry_.name));
  }

  Gpu gpu_;
  Entry entry_;
  ihipModuleSymbol_t* function_ = nullptr;
};

DeviceProperties properties_of(const Gpu& gpu) {
  int count = 0;
  gpu.runtime.check(gpu.runtime.hipGetDeviceCount(&count), "count the GPUs");
  if (gpu.ordinal >= count)
    fail("there is no device hip:{}: the runtime counts {}, from 0", gpu.ordinal, count);
  DeviceProperties properties{};
  gpu.runtime.check(gpu.runtime.hipGetDevicePropertiesR0600(&properties, gpu.ordinal), "ask about the GPU");
  return properties;
}

/// Code that names no features runs whichever of them are on.
plan::Target target_of(const DeviceProperties& properties) {
  const std::string_view architecture = properties.architecture;
  plan::Target target = plan::infer_target(architecture.substr(0, architecture.find(':')));
  if (!plan::is_known_target(target.name)) {
    target.wave_size = properties.wave_size;
    target.shared_bytes = static_cast<std::int64_t>(properties.shared_bytes);
  }
  return target;
}

class HipDevice final : public Device {
 public:
  explicit HipDevice(const Gpu& gpu)
      : gpu_(gpu), properties_(properties_of(gpu)), target_(target_of(properties_)) {
    if (properties_.has_memory_pools == 0) return;
    const OutsideCapture scope(gpu_);
    const PoolProperties wanted{.device = gpu_.ordinal};
    std::uint64_t kept = kMostSpareBytes;
    hip_.check(hip_.hipMemPoolCreate(&pool_, &wanted), "create a memory pool");
    hip_.check(hip_.hipMemPoolSetAttribute(pool_, kPoolReleaseThreshold, &kept), "set up a memory pool");
  }

  ~HipDevice() override {
    const OutsideCapture scope(gpu_);
    if (pool_ != nullptr) hip_.hipMemPoolDestroy(pool_);
  }

  std::string name() const override { return formatted("hip:{}", gpu_.ordinal); }

  std::string description() const override {
    int version = 0;
    hip_.check(hip_.hipRuntimeGetVersion(&version), "read the runtime's version");
    return formatted("{}, {}, HIP {}.{}", std::string_view(properties_.name), target_.name,
                     version / 10'000'000, version / 100'000 % 100);
  }

  const plan::Target& target() const override { return target_; }
  std::int64_t cache_bytes() const override { return properties_.cache_bytes; }
  Format format() const override { return Format::Binary; }

  std::unique_ptr<Kernel> load(const Entry& entry, const std::string& code) override {
    return std::make_unique<HipKernel>(gpu_, entry, code);
  }

  void* allocate(std::size_t bytes, Stream stream) override {
    const OutsideCapture scope(gpu_);
    void* memory = nullptr;
    const Result result = pool_ != nullptr
                              ? hip_.hipMallocFromPoolAsync(&memory, bytes, pool_, handle_of(stream))
                              : hip_.hipMalloc(&memory, bytes);
    if (result != kSuccess) hip_.fail_to(result, formatted("allocate {} bytes on {}", bytes, name()));
    return memory;
  }

  /// `hipFree` waits for all the GPU's work.
  void release(void* memory, Stream stream) noexcept override {
    const OutsideCapture scope(gpu_);
    pool_ != nullptr ? hip_.hipFreeAsync(memory, handle_of(stream)) : hip_.hipFree(memory);
  }

  void upload(void* to, const void* from_host, std::size_t bytes) override {
    transfer(to, from_host, bytes, kCopyToDevice, "copy to the GPU");
  }

  void download(void* to_host, const void* from, std::size_t bytes) override {
    transfer(to_host, from, bytes, kCopyToHost, "copy from the GPU");
  }

  void copy(void* to, const void* from, std::size_t bytes, Stream stream) override {
    if (bytes == 0) return;
    if ((reinterpret_cast<std::uintptr_t>(to) | reinterpret_cast<std::uintptr_t>(from)) % 16 == 0) {
      std::call_once(copy_kernel_loaded_, [&] { copy_kernel_ = load_copy_kernel(*this); });
      return launch_copy_kernel(*copy_kernel_, to, from, bytes, stream);
    }
    const CurrentGpu current(gpu_);
    hip_.check(hip_.hipMemcpyAsync(to, from, bytes, kCopyWithinDevice, handle_of(stream)), "copy on the GPU");
  }

  void synchronize(Stream stream) override {
    const CurrentGpu current(gpu_);
    hip_.check(hip_.hipStreamSynchronize(handle_of(stream)), "finish the work on the GPU");
  }

  bool is_capturing(Stream stream) const override {
    const CurrentGpu current(gpu_);
    int status = 0;
    return hip_.hipStreamIsCapturing(handle_of(stream), &status) != kSuccess || status != 0;
  }

  std::vector<double> time(const std::function<void(Stream)>& work, int repeats) override {
    const CurrentGpu current(gpu_);
    const GraphTimer<Runtime, ihipStream_t, ihipGraph, hipGraphExec, ihipEvent_t> timer{
        .api = hip_,
        .non_blocking = kStreamNonBlocking,
        .relaxed = kCaptureModeRelaxed,
        .finish_all = hip_.hipDeviceSynchronize,
        .streams = {hip_.hipStreamCreateWithFlags, hip_.hipStreamDestroy},
        .finish = hip_.hipStreamSynchronize,
        .begin_capture = hip_.hipStreamBeginCapture,
        .end_capture = hip_.hipStreamEndCapture,
        .destroy_graph = hip_.hipGraphDestroy,
        .replays = {hip_.hipGraphInstantiateWithFlags, hip_.hipGraphExecDestroy},
        .launch = hip_.hipGraphLaunch,
        .events = {hip_.hipEventCreateWithFlags, hip_.hipEventDestroy},
        .record = hip_.hipEventRecord,
        .elapsed = hip_.hipEventElapsedTime};
    return timer.time(work, repeats);
  }

 private:
  void transfer(void* to, const void* from, std::size_t bytes, int direction, const char* action) {
    if (bytes == 0) return;
    const CurrentGpu current(gpu_);
    hip_.check(hip_.hipMemcpy(to, from, bytes, direction), action);
    synchronize(nullptr);
  }

  Gpu gpu_;
  const Runtime& hip_ = gpu_.runtime;
  DeviceProperties properties_;
  plan::Target target_;
  ihipMemPoolHandle_t* pool_ = nullptr;
  std::once_flag copy_kernel_loaded_;
  std::unique_ptr<Kernel> copy_kernel_;
};

}  // namespace
}  // namespace hip

std::shared_ptr<Device> open_hip_device(const hip::Runtime& runtime, int ordinal) {
  return std::make_shared<hip::HipDevice>(hip::Gpu{runtime, ordinal});
}

}  // namespace surefuse::backend
