#include "stand_ins/capture/tracker.h"

#include <dlfcn.h>

#include <algorithm>

#include "support/environment.h"
#include "support/error.h"
#include "support/files.h"
#include "support/messages.h"

namespace surefuse::intercept {
namespace {

std::recursive_mutex& mutex() {
  static auto& one = *new std::recursive_mutex;
  return one;
}

}  // namespace

bool Tracker::is_wanted() {
  static const bool wanted =
      environment_variable(kCaptureLog) &&
      (environment_variable("SUREFUSE_DUMP_DIR") || environment_variable("SUREFUSE_NATIVE_DIR"));
  return wanted;
}

Tracker& Tracker::get() {
  static Tracker& tracker = []() -> Tracker& {
    std::atexit([] {
      if (const std::unique_lock lock(mutex(), std::try_to_lock); lock) get().observer_.finish();
    });
    return *new Tracker;
  }();
  return tracker;
}

int Tracker::serve(const std::function<void(Tracker&)>& body) {
  const std::lock_guard lock(mutex());
  try {
    body(get());
    return abi::kSuccess;
  } catch (const CudaError& error) {
    return error.code;
  } catch (const std::exception& error) {
    Log(kCaptureLog).give_up(error.what());
  }
}

void Tracker::add_image(void* owner, const void* address) {
  auto image = std::make_shared<Binary>(Binary{{}, images_at(address)});
  if (!is_wrapper(address)) image->parts[0] = image->copy = image->parts[0];
  images_[owner] = std::move(image);
}

void Tracker::add_file(void* owner, const char* path) {
  auto image = std::make_shared<Binary>(Binary{read_file(path)});
  image->parts = {image->copy};
  images_[owner] = std::move(image);
}

void Tracker::add_module_of(void* library, void* module) {
  if (const auto found = images_.find(library); found != images_.end()) images_[module] = found->second;
}

void Tracker::add_function_of(void* kernel, void* function) {
  // A driver before CUDA 12.5 cannot say, and the dump then lacks the kernel's code.
  static auto* const library_of =
      reinterpret_cast<int (*)(void**, void*)>(dlsym(dlopen(kRealDriver, RTLD_LAZY), "cuKernelGetLibrary"));
  void* library = nullptr;
  void* module = nullptr;
  if (library_of != nullptr && library_of(&library, kernel) == abi::kSuccess &&
      gpu.driver().cuFuncGetModule(&module, function) == abi::kSuccess)
    add_module_of(library, module);
}

void Tracker::unload(void* owner) {
  const auto found = images_.find(owner);
  const std::shared_ptr<const Binary> image = found == images_.end() ? nullptr : found->second;
  std::vector<std::unique_ptr<Module>> ended;
  std::erase_if(images_, [&](const auto& entry) {
    if (entry.second != image) return false;
    if (auto node = modules_.extract(entry.first)) ended.push_back(std::move(node.mapped()));
    return true;
  });
  std::erase_if(kernels_, [&](const auto& entry) {
    const Module* module = entry.second.module;
    const auto is_its = [&](const std::unique_ptr<Module>& each) { return each.get() == module; };
    if (module != nullptr && std::ranges::none_of(ended, is_its)) return false;
    observer_.forget(entry.second);
    return true;
  });
}

void Tracker::forget_kernels() {
  for (const auto& [key, kernel] : kernels_) observer_.forget(kernel);
  kernels_.clear();
  modules_.clear();
}

Module* Tracker::module_of(void* function) {
  void* handle = nullptr;
  if (gpu.driver().cuFuncGetModule(&handle, function) != abi::kSuccess || !images_.contains(handle))
    return nullptr;
  std::unique_ptr<Module>& module = modules_[handle];
  if (module) return module.get();
  module = gpu.adopt(handle, [image = images_[handle], capability = gpu.capability()] {
    try {
      return code_in(image->parts, capability);
    } catch (const Error& error) {
      warn_once(formatted("the dump lacks the code of some kernels: {}", error.what()));
      return Code();
    }
  });
  return module.get();
}

const Kernel& Tracker::kernel_of(void* handle) {
  void* context = nullptr;
  gpu.driver().cuCtxGetCurrent(&context);
  if (const auto known = kernels_.find({context, handle}); known != kernels_.end()) return known->second;
  void* function = handle;
  if (const char* name = nullptr; gpu.driver().cuFuncGetName(&name, handle) != abi::kSuccess) {
    if (const int result = gpu.driver().cuKernelGetFunction(&function, handle)) throw CudaError{result};
    add_function_of(handle, function);
  }
  Kernel kernel = gpu.describe_function(function);
  kernel.module = module_of(function);
  return kernels_[{context, handle}] = std::move(kernel);
}

void Tracker::launch(void* handle, Launch launch, void** arguments, void** extra,
                     const std::function<int()>& original) {
  const auto run = [&] {
    if (const int result = original()) throw CudaError{result};
  };
  try {
    launch.kernel = &kernel_of(handle);
    launch.parameters = launch.kernel->pack(arguments, extra);
  } catch (const CudaError&) {
    run();  // the driver will most likely refuse it too
    return warn_once("a launch whose kernel or parameters could not be read was neither dumped nor replaced");
  }
  observer_.launch(launch, run, !dumps() || !gpu.is_capturing(launch.stream));
}

void Tracker::fill(Range range) const {
  if (dumps() && range.size != 0) gpu.fill_with_ones(range);
}

void Tracker::fill_in_stream(Range range, Stream stream) const {
  if (dumps() && range.size != 0 && !gpu.is_capturing(stream))
    gpu.check(gpu.driver().cuMemsetD8Async(range.address, 0xff, range.size, stream), "fill new memory");
}

void Tracker::fill_array(Address array, const abi::ArrayDescriptor& descriptor) const {
  constexpr unsigned kHasNoMemoryYet = 0x40 | 0x80;  // sparse, or mapped later
  const std::optional<Image> image = descriptor.image();
  if (dumps() && image && (descriptor.flags & kHasNoMemoryYet) == 0)
    gpu.upload_array(*image, array, std::string(image->span_bytes(), '\xff'));
}

std::uint64_t Tracker::add_texture(std::uint64_t handle, const abi::Resource<abi::ArrayFormat>& resource,
                                   const abi::TextureDescriptor* sampler, bool has_view) {
  if (!dumps()) return handle;
  std::optional<Image> image;
  if (abi::ArrayDescriptor array;
      resource.kind == abi::kArray &&
      gpu.driver().cuArray3DGetDescriptor_v2(&array, resource.memory) == abi::kSuccess)
    image = array.image();
  if (resource.kind == abi::kLinear || resource.kind == abi::kPitched) image = abi::image_of(resource);
  if (!image || has_view) {
    warn_once("textures with mipmaps, cube faces, views, or packed or compressed formats are not dumped");
    return handle;
  }
  return gpu.remember(
      handle, {*image, sampler != nullptr ? std::optional(sampler->sampler(image->format)) : std::nullopt,
               resource.memory});
}

}  // namespace surefuse::intercept
