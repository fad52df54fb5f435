#include "backend/cuda/cuda_device.h"

#include <array>
#include <limits>
#include <mutex>
#include <set>

#include "backend/cuda/context.h"
#include "backend/cuda/copy_kernel.h"
#include "backend/cuda/cuda_compiler.h"
#include "backend/cuda/gpu_target.h"
#include "backend/graph_timing.h"
#include "support/error.h"
#include "support/fork.h"

namespace surefuse::backend {
namespace cuda {
namespace {

// A kernel that wants more shared memory than this must ask for it.
constexpr std::int64_t kDefaultSharedBytes = 48 * 1024;

Address address_of(const void* pointer) { return reinterpret_cast<Address>(pointer); }
CUstream_st* handle_of(Stream stream) { return static_cast<CUstream_st*>(stream); }

std::string cuda_version(const Driver& driver) {
  int version = 0;
  driver.check(driver.cuDriverGetVersion(&version), "read the driver's version");
  return formatted("{}.{}", version / 1000, version % 1000 / 10);
}

/// Its module is never unloaded: a queued launch or a graph that the caller captured may outlive it.
class CudaKernel final : public Kernel {
 public:
  CudaKernel(std::shared_ptr<const Context> context, Entry entry, const std::string& code)
      : context_(std::move(context)), entry_(std::move(entry)) {
    const Driver& driver = context_->driver;
    const OutsideCapture scope(*context_);
    if (const Result result = driver.cuModuleLoadData(&module_, code.c_str()); result != kSuccess) {
      const std::string version = cuda_version(driver);
      const char* remedy = version.starts_with("12.") ? ": run 'pip install nvidia-cuda-nvrtc-cu12'" : "";
      driver.fail_to(result, formatted("load kernel {} into a driver for CUDA {} (which takes no code from a "
                                       "later major version of NVRTC{})",
                                       entry_.name, version, remedy));
    }
    check(driver.cuModuleGetFunction(&function_, module_, entry_.name.c_str()), "find");
    if (entry_.shared_bytes > kDefaultSharedBytes) {
      check(driver.cuFuncSetAttribute(function_, kFunctionDynamicSharedBytes, entry_.shared_bytes),
            "reserve shared memory for");
    }
  }

  /// A kernel with clusters carries their size, so it is launched like any other.
  void launch(const Launch& launch) const override {
    check_block_count(entry_, launch);
    std::size_t bytes = launch.parameters.size();
    std::array<void*, 5> packed{
        reinterpret_cast<void*>(kLaunchParameters), const_cast<std::byte*>(launch.parameters.data()),
        reinterpret_cast<void*>(kLaunchParameterBytes), &bytes, reinterpret_cast<void*>(kLaunchEnd)};
    std::vector<void*> listed;
    listed.reserve(entry_.parameter_offsets.size());
    for (const std::size_t offset : entry_.parameter_offsets)
      listed.push_back(const_cast<std::byte*>(&launch.parameters[offset]));
    void** list = listed.empty() ? nullptr : listed.data();
    void** parameters = bytes > 0 && listed.empty() ? packed.data() : nullptr;
    const auto narrow = [](std::int64_t number) { return static_cast<unsigned>(number); };
    DependentLaunchAttribute early;
    const LaunchConfiguration at{{narrow(launch.blocks), narrow(launch.blocks_y), narrow(launch.blocks_z)},
                                 {narrow(entry_.threads), narrow(entry_.threads_y), narrow(entry_.threads_z)},
                                 narrow(entry_.shared_bytes),
                                 handle_of(launch.stream),
                                 &early,
                                 1};
    const Driver& driver = context_->driver;
    const CurrentContext current(*context_);
    check(launch.is_dependent_launch
              ? driver.cuLaunchKernelEx(&at, function_, list, parameters)
              : driver.cuLaunchKernel(function_, at.grid[0], at.grid[1], at.grid[2], at.block[0], at.block[1],
                                      at.block[2], at.shared_bytes, at.stream, list, parameters),
          "launch");
  }

  void add_fault_site(const std::string& site) const override {
    const std::lock_guard lock(sites_mutex_);
    if (!sites_.insert(site).second) return;
    const Driver& driver = context_->driver;
    const OutsideCapture scope(*context_);
    Address text = 0;
    std::size_t bytes = 0;
    // A hand-written kernel has no such variable.
    if (driver.cuModuleGetGlobal(&text, &bytes, module_, "surefuse_fault_sites") != kSuccess) return;
    const std::string sites = join(sites_, ", or ");
    check(driver.cuMemcpyHtoD(text, sites.data(), std::min(sites.size(), bytes - 1)), "describe");
  }

  std::optional<std::vector<std::size_t>> parameter_sizes() const override {
    const Driver& driver = context_->driver;
    if (driver.cuFuncGetParamInfo == nullptr) return std::nullopt;
    const OutsideCapture scope(*context_);
    std::vector<std::size_t> sizes;
    std::size_t offset = 0;
    std::size_t size = 0;
    // There is no call that counts them, but an index past the last is refused.
    while (driver.cuFuncGetParamInfo(function_, sizes.size(), &offset, &size) == kSuccess)
      sizes.push_back(size);
    return sizes;
  }

 private:
  void check(Result result, const char* verb) const {
    if (result != kSuccess) context_->driver.fail_to(result, formatted("{} kernel {}", verb, entry_.name));
  }

  std::shared_ptr<const Context> context_;
  Entry entry_;
  CUmod_st* module_ = nullptr;
  CUfunc_st* function_ = nullptr;
  mutable Mutex sites_mutex_;
  mutable std::set<std::string> sites_;
};

Context retain_context(const Driver& driver, int ordinal) {
  Context context{driver, find_gpu(driver, ordinal)};
  driver.check(driver.cuDevicePrimaryCtxRetain(&context.handle, context.device), "open the GPU");
  return context;
}

class CudaDevice final : public Device {
 public:
  CudaDevice(const Driver& driver, int ordinal)
      : context_(std::make_shared<const Context>(retain_context(driver, ordinal))),
        driver_(context_->driver),
        ordinal_(ordinal),
        target_(target_of(*context_)) {
    if (attribute(kDeviceHasMemoryPools) != 0) create_pool();
  }

  ~CudaDevice() override {
    const OutsideCapture scope(*context_);
    if (pool_ != nullptr) driver_.cuMemPoolDestroy(pool_);  // it lasts until its queued releases are done
  }

  std::string name() const override { return formatted("cuda:{}", ordinal_); }

  std::string description() const override {
    std::array<char, 256> model{};
    driver_.check(driver_.cuDeviceGetName(model.data(), model.size() - 1, context_->device), "name the GPU");
    const std::string limit =
        target_.partitioned ? formatted(" with clusters of up to {}", target_.max_cluster) : "";
    return formatted("{}, {}{}, driver for CUDA {}", model.data(), target_.name, limit,
                     cuda_version(driver_));
  }

  const plan::Target& target() const override { return target_; }
  std::int64_t cache_bytes() const override { return attribute(kDeviceCacheBytes); }

  /// Not asked before it is needed, since that loads NVRTC.
  Format format() const override {
    std::call_once(format_chosen_, [&] { format_ = format_for_driver(target_); });
    return format_;
  }
  bool loads(Format format) const override { return format != Format::Source; }

  std::unique_ptr<Kernel> load(const Entry& entry, const std::string& code) override {
    return std::make_unique<CudaKernel>(context_, entry, code);
  }

  EncodedTensorMap encode(const TensorMap& map) const override {
    if (driver_.cuTensorMapEncodeTiled == nullptr) fail("tensor maps need a driver for CUDA 12 or later");
    alignas(sim::kTensorMapAlignment) EncodedTensorMap bytes{};
    const CurrentContext current(*context_);
    const Result result = driver_.cuTensorMapEncodeTiled(
        reinterpret_cast<CUtensorMap_st*>(bytes.data()), static_cast<int>(map.element), map.rank,
        reinterpret_cast<void*>(map.address), map.extents.data(), map.strides.data(), map.box.data(),
        map.element_strides.data(), map.interleave, static_cast<int>(map.swizzle), kTensorMapPromote128Bytes,
        static_cast<int>(map.fill));
    if (result == kSuccess) return bytes;
    sim::encode(map);  // throws if it knows why, which the driver does not tell
    driver_.fail_to(result, "make a tensor map");
  }

  void* allocate(std::size_t bytes, Stream stream) override {
    Address address = 0;
    const Result result = allocate_at(address, bytes, handle_of(stream));
    if (result != kSuccess) driver_.fail_to(result, formatted("allocate {} bytes on {}", bytes, name()));
    return reinterpret_cast<void*>(address);
  }

  void release(void* memory, Stream stream) noexcept override {
    if (pool_ != nullptr) {
      const OutsideCapture scope(*context_);
      driver_.cuMemFreeAsync(address_of(memory), handle_of(stream));
    } else {
      const CurrentContext current(*context_);
      driver_.cuStreamSynchronize(handle_of(stream));
      driver_.cuMemFree(address_of(memory));
    }
  }

  void upload(void* to, const void* from_host, std::size_t bytes) override {
    if (bytes == 0) return;
    const CurrentContext current(*context_);
    driver_.check(driver_.cuMemcpyHtoD(address_of(to), from_host, bytes), "copy to the GPU");
    synchronize(nullptr);  // so far the bytes may only have been staged
  }

  void download(void* to_host, const void* from, std::size_t bytes) override {
    if (bytes == 0) return;
    const CurrentContext current(*context_);
    driver_.check(driver_.cuMemcpyDtoH(to_host, address_of(from), bytes), "copy from the GPU");
  }

  void copy(void* to, const void* from, std::size_t bytes, Stream stream) override {
    if (bytes == 0) return;
    if ((address_of(to) | address_of(from)) % 16 == 0) {
      launch_copy_kernel(copy_kernel(), to, from, bytes, stream);
      return;
    }
    const CurrentContext current(*context_);
    driver_.check(driver_.cuMemcpyDtoDAsync(address_of(to), address_of(from), bytes, handle_of(stream)),
                  "copy on the GPU");
  }

  void synchronize(Stream stream) override {
    const CurrentContext current(*context_);
    driver_.check(driver_.cuStreamSynchronize(handle_of(stream)), "finish the work on the GPU");
  }

  bool is_capturing(Stream stream) const override {
    const CurrentContext current(*context_);
    int status = 0;
    return driver_.cuStreamIsCapturing(handle_of(stream), &status) != kSuccess || status != 0;
  }

  std::vector<double> time(const std::function<void(Stream)>& work, int repeats) override {
    const CurrentContext current(*context_);
    const GraphTimer<Driver, CUstream_st, CUgraph_st, CUgraphExec_st, CUevent_st> timer{
        .api = driver_,
        .non_blocking = kStreamNonBlocking,
        .relaxed = kCaptureModeRelaxed,
        .finish_all = driver_.cuCtxSynchronize,
        .streams = {driver_.cuStreamCreate, driver_.cuStreamDestroy},
        .finish = driver_.cuStreamSynchronize,
        .begin_capture = driver_.cuStreamBeginCapture,
        .end_capture = driver_.cuStreamEndCapture,
        .destroy_graph = driver_.cuGraphDestroy,
        .replays = {driver_.cuGraphInstantiateWithFlags, driver_.cuGraphExecDestroy},
        .launch = driver_.cuGraphLaunch,
        .events = {driver_.cuEventCreate, driver_.cuEventDestroy},
        .record = driver_.cuEventRecord,
        .elapsed = driver_.cuEventElapsedTime};
    return timer.time(work, repeats);
  }

 private:
  int attribute(int which) const { return attribute_of(driver_, context_->device, which); }

  /// The device's default pool is the caller's too, and gives its memory back at every synchronization.
  void create_pool() {
    const OutsideCapture scope(*context_);
    PoolProperties properties;
    properties.device = context_->device;
    driver_.check(driver_.cuMemPoolCreate(&pool_, &properties), "create a memory pool");
    std::uint64_t kept = kMostSpareBytes;
    driver_.check(driver_.cuMemPoolSetAttribute(pool_, kPoolReleaseThreshold, &kept), "set up a memory pool");
  }

  /// A capturing stream records the allocation whatever the thread's mode; another's capture is left alone.
  /// Some virtual GPUs have no pools, and there the driver refuses to allocate during a capture.
  Result allocate_at(Address& address, std::size_t bytes, CUstream_st* stream) {
    if (pool_ != nullptr) {
      const OutsideCapture scope(*context_);
      return driver_.cuMemAllocFromPoolAsync(&address, bytes, pool_, stream);
    }
    const CurrentContext current(*context_);
    return driver_.cuMemAlloc(&address, bytes);
  }

  const Kernel& copy_kernel() {
    const std::lock_guard lock(mutex_);
    if (!copy_kernel_) copy_kernel_ = load_copy_kernel(*this);
    return *copy_kernel_;
  }

  std::shared_ptr<const Context> context_;
  const Driver& driver_;
  int ordinal_;
  plan::Target target_;
  mutable std::once_flag format_chosen_;
  mutable Format format_ = Format::Binary;
  CUmemPoolHandle_st* pool_ = nullptr;
  std::mutex mutex_;
  std::unique_ptr<Kernel> copy_kernel_;
};

}  // namespace
}  // namespace cuda

std::shared_ptr<Device> open_cuda_device(const cuda::Driver& driver, int ordinal) {
  return std::make_shared<cuda::CudaDevice>(driver, ordinal);
}

void check_block_count(const Entry& entry, const Launch& launch) {
  if (launch.blocks > std::numeric_limits<std::int32_t>::max()) {
    fail("kernel {} needs {} blocks, and a grid holds 2^31 - 1", entry.name, launch.blocks);
  }
}

}  // namespace surefuse::backend
