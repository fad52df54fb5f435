#include "intercept/real_gpu.h"

#include <array>

#include "backend/cuda/driver.h"
#include "backend/library.h"

namespace surefuse::intercept {
namespace {

namespace cuda = backend::cuda;

/// Without it, the driver refuses some calls while any stream is being captured, and spoils that capture.
class RelaxedCapture {
 public:
  explicit RelaxedCapture(const RealGpu::Driver& driver) : driver_(driver) {
    driver_.cuThreadExchangeStreamCaptureMode(&mode_);
  }
  ~RelaxedCapture() { driver_.cuThreadExchangeStreamCaptureMode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;

 private:
  const RealGpu::Driver& driver_;
  int mode_ = cuda::kCaptureModeRelaxed;
};

/// It is never unloaded: a launch that is in flight, or in a graph, may still need it.
class RealModule final : public Module {
 public:
  RealModule(const RealGpu& gpu, void* handle, std::function<Code()> unpack)
      : Module(std::move(unpack)), gpu_(gpu), handle_(handle) {}

  Kernel kernel(const std::string& name) override {
    const RelaxedCapture relaxed(gpu_.driver());
    void* function = nullptr;
    gpu_.check(gpu_.driver().cuModuleGetFunction(&function, handle_, name.c_str()),
               "find the kernel " + name);
    Kernel kernel = gpu_.describe_function(function);
    kernel.module = this;
    return kernel;
  }

  std::optional<Range> variable(const std::string& name) override {
    const RelaxedCapture relaxed(gpu_.driver());
    Range range;
    if (gpu_.driver().cuModuleGetGlobal_v2(&range.address, &range.size, handle_, name.c_str()) !=
        abi::kSuccess)
      return std::nullopt;
    return range;
  }

 private:
  const RealGpu& gpu_;
  void* handle_;
};

abi::Copy copy_from_array(const Image& image, Address array, const char* texels) {
  return {{.type = abi::kArrayMemory, .array = array},
          {.type = abi::kHostMemory, .host = texels, .pitch = image.row_bytes(), .height = image.extents[1]},
          {image.row_bytes(), image.extents[1], image.extents[2]}};
}

}  // namespace

RealGpu::RealGpu(const std::string& library) {
  void* handle = backend::open_library(library, "the NVIDIA driver");
#define SUREFUSE_BIND(name, ...) \
  backend::bind_function(driver_.name, handle, #name, "a driver for CUDA 12.4 or later is needed: this one");
  SUREFUSE_INTERCEPTED_DRIVER(SUREFUSE_BIND)
#undef SUREFUSE_BIND
}

std::string RealGpu::describe(int result) const {
  const char* reason = nullptr;
  return driver_.cuGetErrorString(result, &reason) == abi::kSuccess ? reason
                                                                    : formatted("CUDA error {}", result);
}

void RealGpu::check(int result, std::string_view action) const {
  if (result != abi::kSuccess) fail("cannot {}: {}", action, describe(result));
}

void RealGpu::select(int ordinal) const {
  int device = 0;
  void* context = nullptr;
  check(driver_.cuInit(0), "start the NVIDIA driver");
  check(driver_.cuDeviceGet(&device, ordinal), formatted("find GPU {}", ordinal));
  check(driver_.cuDevicePrimaryCtxRetain(&context, device), "open the GPU");
  check(driver_.cuCtxSetCurrent(context), "open the GPU");
}

int RealGpu::capability() {
  int device = 0;
  int major = 0;
  int minor = 0;
  check(driver_.cuCtxGetDevice(&device), "find the current GPU");
  check(driver_.cuDeviceGetAttribute(&major, cuda::kDeviceCapabilityMajor, device),
        "ask the GPU's capability");
  check(driver_.cuDeviceGetAttribute(&minor, cuda::kDeviceCapabilityMinor, device),
        "ask the GPU's capability");
  return 10 * major + minor;
}

std::unique_ptr<Module> RealGpu::adopt(void* module, std::function<Code()> unpack) const {
  return std::make_unique<RealModule>(*this, module, std::move(unpack));
}

std::unique_ptr<Module> RealGpu::load(Code code) {
  if (!code.cubin.empty()) symbols_of_cubin(code.cubin);  // the driver would crash on one that is cut short
  std::array<char, 4096> log{};
  std::array<int, 2> options{5, 6};  // the log of errors, and its size
  std::array<void*, 2> values{log.data(), reinterpret_cast<void*>(log.size() - 1)};
  void* module = nullptr;
  const RelaxedCapture relaxed(driver_);
  const int result = driver_.cuModuleLoadDataEx(&module, (code.cubin.empty() ? code.ptx : code.cubin).c_str(),
                                                options.size(), options.data(), values.data());
  if (result != abi::kSuccess)
    fail("the driver refuses the code: {}{}{}", describe(result), log[0] == '\0' ? "" : "\n", log.data());
  return adopt(module, [code = std::move(code)] { return code; });
}

Kernel RealGpu::describe_function(void* function) const {
  const char* name = nullptr;
  check(driver_.cuFuncGetName(&name, function), "ask a kernel's name");
  Kernel kernel{.name = name, .handle = function};
  for (Kernel::Parameter next; driver_.cuFuncGetParamInfo(function, kernel.parameters.size(), &next.offset,
                                                          &next.size) == abi::kSuccess;)
    kernel.parameters.push_back(next);
  return kernel;
}

void RealGpu::launch(const Launch& launch) {
  const Kernel& kernel = *launch.kernel;
  std::vector<abi::LaunchAttribute> attributes;
  if (launch.is_cooperative) attributes.push_back({abi::LaunchAttribute::kCooperative, {1}});
  if (launch.cluster) {
    attributes.push_back(
        {abi::LaunchAttribute::kCluster, {launch.cluster->x, launch.cluster->y, launch.cluster->z}});
    check(driver_.cuFuncSetAttribute(kernel.handle, abi::kAllowsLargeClusters, 1),
          "allow the kernel's clusters");
  }
  if (launch.shared_bytes > 0) {
    check(driver_.cuFuncSetAttribute(kernel.handle, abi::kMostDynamicSharedBytes,
                                     static_cast<int>(launch.shared_bytes)),
          formatted("give the kernel {} bytes of shared memory", launch.shared_bytes));
  }
  std::vector<void*> arguments = launch.arguments();
  const abi::LaunchConfig<unsigned> config{launch.grid,         launch.block,
                                           launch.shared_bytes, launch.stream,
                                           attributes.data(),   static_cast<unsigned>(attributes.size())};
  check(driver_.cuLaunchKernelEx(&config, kernel.handle, arguments.data(), nullptr),
        formatted("launch a grid of {} in blocks of {}", sim::describe(launch.grid),
                  sim::describe(launch.block)));
}

void RealGpu::synchronize(Stream stream) {
  const RelaxedCapture relaxed(driver_);
  if (const int result = driver_.cuStreamSynchronize(stream); result != abi::kSuccess)
    throw CudaError{result};
}

bool RealGpu::is_capturing(Stream stream) const {
  int status = 0;
  return driver_.cuStreamIsCapturing(stream, &status) != abi::kSuccess || status != 0;
}

void RealGpu::aside(std::string_view action, const std::function<int(Stream)>& work) const {
  const RelaxedCapture relaxed(driver_);
  Stream stream = nullptr;
  check(driver_.cuStreamCreate(&stream, cuda::kStreamNonBlocking), action);
  const int started = work(stream);
  const int finished = driver_.cuStreamSynchronize(stream);
  driver_.cuStreamDestroy_v2(stream);
  check(started != abi::kSuccess ? started : finished, action);
}

std::optional<Range> RealGpu::allocation_at(Address address) {
  Range range;
  for (const Address inside : {address, address - 1}) {
    if (driver_.cuMemGetAddressRange_v2(&range.address, &range.size, inside) == abi::kSuccess) return range;
  }
  return std::nullopt;
}

Address RealGpu::allocate(std::uint64_t size, Stream stream) {
  Address address = 0;
  check(driver_.cuMemAllocAsync(&address, size, stream), formatted("allocate {} bytes", size));
  if (stream == nullptr) synchronize(stream);  // for an upload, which takes another
  return address;
}

void RealGpu::release(Address address, Stream stream) {
  check(driver_.cuMemFreeAsync(address, stream), "free memory");
}

void RealGpu::copy(Address to, Range from, Stream stream) {
  check(driver_.cuMemcpyAsync(to, from.address, from.size, stream), "copy a variable");
}

void RealGpu::fill_with_ones(Range range) const {
  aside("fill new memory",
        [&](Stream stream) { return driver_.cuMemsetD8Async(range.address, 0xff, range.size, stream); });
}

void RealGpu::upload(Address to, std::string_view bytes) {
  aside("copy to the GPU", [&](Stream stream) {
    return driver_.cuMemcpyAsync(to, reinterpret_cast<Address>(bytes.data()), bytes.size(), stream);
  });
}

std::string RealGpu::download(Range from) {
  std::string bytes(from.size, '\0');
  aside("copy from the GPU", [&](Stream stream) {
    return driver_.cuMemcpyAsync(reinterpret_cast<Address>(bytes.data()), from.address, from.size, stream);
  });
  return bytes;
}

void RealGpu::upload_array(const Image& image, Address array, std::string_view texels) const {
  abi::Copy copy = copy_from_array(image, array, texels.data());
  std::swap(copy.from, copy.to);
  aside("copy to an array", [&](Stream stream) { return driver_.cuMemcpy3DAsync_v2(&copy, stream); });
}

Address RealGpu::create_array(const Image& image, std::string_view texels) {
  const abi::ArrayDescriptor descriptor = abi::ArrayDescriptor::of(image);
  Address array = 0;
  check(driver_.cuArray3DCreate_v2(&array, &descriptor), "create an array");
  upload_array(image, array, texels);
  return array;
}

std::string RealGpu::download_array(const Image& image, Address array) {
  std::string texels(image.span_bytes(), '\0');
  const abi::Copy copy = copy_from_array(image, array, texels.data());
  aside("copy from an array", [&](Stream stream) { return driver_.cuMemcpy3DAsync_v2(&copy, stream); });
  return texels;
}

std::uint64_t RealGpu::create_texture(const Texture& texture) {
  const abi::PaddedResource resource{abi::resource_of(texture)};
  std::uint64_t handle = 0;
  if (texture.sampler) {
    const auto descriptor = abi::TextureDescriptor::of(*texture.sampler);
    check(driver_.cuTexObjectCreate(&handle, &resource, &descriptor, nullptr), "create a texture");
  } else {
    check(driver_.cuSurfObjectCreate(&handle, &resource), "create a surface");
  }
  return handle;
}

sim::EncodedTensorMap RealGpu::encode(const files::TiledMap& map, Address address) {
  alignas(sim::kTensorMapBytes) sim::EncodedTensorMap encoded{};
  std::vector<std::uint64_t> strides = map.strides;
  strides.push_back(0);  // the driver wants a list even for one axis
  check(driver_.cuTensorMapEncodeTiled(&encoded, map.element, map.extents.size(), address, map.extents.data(),
                                       strides.data(), map.box.data(), map.element_strides.data(),
                                       map.interleave, map.swizzle, map.promotion, map.fill),
        "make a tensor map");
  return encoded;
}

}  // namespace surefuse::intercept
