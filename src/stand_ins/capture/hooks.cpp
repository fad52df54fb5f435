// The driver's functions that `capture` watches. This library bears the driver's name and depends on the real
// one, where the loader finds all the others. A static runtime gets these from `cuGetProcAddress`.
#include <dlfcn.h>

#include "stand_ins/capture/tracker.h"
#include "stand_ins/export.h"
#include "support/messages.h"

namespace surefuse::intercept {
namespace {

using std::size_t;
using Handle = std::uint64_t;
using Resource = abi::Resource<abi::ArrayFormat>;

int unsupported() { return abi::kNotSupported; }

template <class Function>
Function* real_function(Function* /*hook*/, const char* name) {
  void* function = dlsym(dlopen(kRealDriver, RTLD_LAZY), name);
  return reinterpret_cast<Function*>(function != nullptr ? function : reinterpret_cast<void*>(unsupported));
}

template <class Body>
int track(int result, const Body& body) {
  return result == abi::kSuccess && Tracker::is_wanted() ? Tracker::serve(body) : result;
}

/// The driver gives the address of a function that it exports, and that name says which version it is.
int redirect(int result, void** function) {
  static void* const own = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  Dl_info info{};
  if (result != abi::kSuccess || !Tracker::is_wanted() || dladdr(*function, &info) == 0 ||
      info.dli_saddr != *function)
    return result;
  if (void* hook = dlsym(own, info.dli_sname)) *function = hook;
  return result;
}

/// In the calls that end in `_ptsz`, the null stream is the thread's own.
Stream stream_in(std::string_view call, Stream stream) {
  return stream == nullptr && call.ends_with("_ptsz") ? reinterpret_cast<Stream>(abi::kPerThreadStream)
                                                      : stream;
}

template <class Original>
int watch_launch(std::string_view call, void* function, Launch launch, void** arguments, void** extra,
                 const Original& original) {
  launch.stream = stream_in(call, launch.stream);
  return Tracker::serve(
      [&](Tracker& tracker) { tracker.launch(function, std::move(launch), arguments, extra, original); });
}

int fill_in_stream(int result, const Address* address, size_t size, Stream stream) {
  return track(result, [&](Tracker& tracker) { tracker.fill_in_stream({*address, size}, stream); });
}

Handle unmarked(Handle handle) {
  return (handle & ~kHandleBits) == kHandleMark ? handle & kHandleBits : handle;
}

}  // namespace

/// Defines a function of the driver, whose body has the real one as `real`.
#define SUREFUSE_HOOK(name, parameters, ...)              \
  SUREFUSE_EXPORT int name parameters {                   \
    static auto* const real = real_function(name, #name); \
    return __VA_ARGS__;                                   \
  }

/// For a call that needs only to be noted, with the tracker as `t`, once it has succeeded.
#define SUREFUSE_AFTER(name, parameters, arguments, ...) \
  SUREFUSE_HOOK(name, parameters, track(real arguments, [&]([[maybe_unused]] Tracker& t) { __VA_ARGS__; }))

/// For one that ends something, whose handle another thread could get at once.
#define SUREFUSE_BEFORE(name, parameters, arguments, ...) \
  SUREFUSE_HOOK(name, parameters, (track(abi::kSuccess, [&](Tracker& t) { __VA_ARGS__; }), real arguments))

#define SUREFUSE_LAUNCH(name, parameters, forwarded, launch, extra)                            \
  SUREFUSE_HOOK(name, parameters,                                                              \
                Tracker::is_wanted() ? watch_launch(#name, function, launch, arguments, extra, \
                                                    [&] { return real forwarded; })            \
                                     : real forwarded)

#define SUREFUSE_WITH_PTSZ(define, name, ...) define(name, __VA_ARGS__) define(name##_ptsz, __VA_ARGS__)

SUREFUSE_HOOK(cuGetProcAddress, (const char* name, void** function, int version, std::uint64_t flags),
              redirect(real(name, function, version, flags), function))
SUREFUSE_HOOK(cuGetProcAddress_v2,
              (const char* name, void** function, int version, std::uint64_t flags, int* status),
              redirect(real(name, function, version, flags, status), function))

SUREFUSE_WITH_PTSZ(
    SUREFUSE_LAUNCH, cuLaunchKernel, (void* function, SUREFUSE_GEOMETRY, void** arguments, void** extra),
    (function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream, arguments, extra),
    (Launch{nullptr, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes, stream}), extra)
SUREFUSE_WITH_PTSZ(
    SUREFUSE_LAUNCH, cuLaunchCooperativeKernel, (void* function, SUREFUSE_GEOMETRY, void** arguments),
    (function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream, arguments),
    (Launch{nullptr, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes, stream, {}, true}),
    nullptr)
SUREFUSE_WITH_PTSZ(SUREFUSE_LAUNCH, cuLaunchKernelEx,
                   (const abi::LaunchConfig<unsigned>* config, void* function, void** arguments,
                    void** extra),
                   (config, function, arguments, extra), config->launch(), extra)
SUREFUSE_WITH_PTSZ(SUREFUSE_AFTER, cuGraphLaunch, (void* graph, Stream stream), (graph, stream),
                   if (t.dumps()) warn_once("the launches in a graph are not dumped"))

SUREFUSE_AFTER(cuModuleLoad, (void** module, const char* path), (module, path), t.add_file(*module, path))
SUREFUSE_AFTER(cuModuleLoadData, (void** module, const void* image), (module, image),
               t.add_image(*module, image))
SUREFUSE_AFTER(cuModuleLoadFatBinary, (void** module, const void* image), (module, image),
               t.add_image(*module, image))
SUREFUSE_AFTER(cuModuleLoadDataEx,
               (void** module, const void* image, unsigned count, int* options, void** values),
               (module, image, count, options, values), t.add_image(*module, image))
SUREFUSE_AFTER(cuLibraryLoadData,
               (void** library, const void* image, int* jit_options, void** jit_values, unsigned jit_count,
                int* options, void** values, unsigned count),
               (library, image, jit_options, jit_values, jit_count, options, values, count),
               t.add_image(*library, image))
SUREFUSE_AFTER(cuLibraryLoadFromFile,
               (void** library, const char* path, int* jit_options, void** jit_values, unsigned jit_count,
                int* options, void** values, unsigned count),
               (library, path, jit_options, jit_values, jit_count, options, values, count),
               t.add_file(*library, path))
SUREFUSE_AFTER(cuLibraryGetModule, (void** module, void* library), (module, library),
               t.add_module_of(library, *module))
SUREFUSE_AFTER(cuKernelGetFunction, (void** function, void* kernel), (function, kernel),
               t.add_function_of(kernel, *function))
SUREFUSE_BEFORE(cuModuleUnload, (void* module), (module), t.unload(module))
SUREFUSE_BEFORE(cuLibraryUnload, (void* library), (library), t.unload(library))
SUREFUSE_BEFORE(cuDevicePrimaryCtxRelease_v2, (int device), (device), t.forget_kernels())
SUREFUSE_BEFORE(cuDevicePrimaryCtxReset_v2, (int device), (device), t.forget_kernels(),
                t.gpu.forget_textures())
SUREFUSE_BEFORE(cuDevicePrimaryCtxRelease, (int device), (device), t.forget_kernels())
SUREFUSE_BEFORE(cuDevicePrimaryCtxReset, (int device), (device), t.forget_kernels(), t.gpu.forget_textures())
SUREFUSE_BEFORE(cuCtxDestroy_v2, (void* context), (context), t.forget_kernels(), t.gpu.forget_textures())

SUREFUSE_AFTER(cuMemAlloc_v2, (Address * address, size_t size), (address, size), t.fill({*address, size}))
SUREFUSE_AFTER(cuMemAllocPitch_v2,
               (Address * address, size_t* pitch, size_t width, size_t height, unsigned element),
               (address, pitch, width, height, element), t.fill({*address, *pitch* height}))
SUREFUSE_WITH_PTSZ(SUREFUSE_HOOK, cuMemAllocAsync, (Address * address, size_t size, Stream stream),
                   fill_in_stream(real(address, size, stream), address, size, stream_in(__func__, stream)))
SUREFUSE_WITH_PTSZ(SUREFUSE_HOOK, cuMemAllocFromPoolAsync,
                   (Address * address, size_t size, void* pool, Stream stream),
                   fill_in_stream(real(address, size, pool, stream), address, size,
                                  stream_in(__func__, stream)))
SUREFUSE_AFTER(cuArrayCreate_v2, (Address * array, const abi::FlatArrayDescriptor* descriptor),
               (array, descriptor), t.fill_array(*array, descriptor->widened()))
SUREFUSE_AFTER(cuArray3DCreate_v2, (Address * array, const abi::ArrayDescriptor* descriptor),
               (array, descriptor), t.fill_array(*array, *descriptor))
SUREFUSE_BEFORE(cuArrayDestroy, (Address array), (array), t.gpu.forget_array(array))

SUREFUSE_AFTER(cuTexObjectCreate,
               (Handle * handle, const Resource* resource, const abi::TextureDescriptor* sampler,
                const void* view),
               (handle, resource, sampler, view),
               *handle = t.add_texture(*handle, *resource, sampler, view != nullptr))
SUREFUSE_AFTER(cuSurfObjectCreate, (Handle * handle, const Resource* resource), (handle, resource),
               *handle = t.add_texture(*handle, *resource, nullptr, false))
SUREFUSE_BEFORE(cuTexObjectDestroy, (Handle handle), (unmarked(handle)), t.gpu.forget(handle))
SUREFUSE_BEFORE(cuSurfObjectDestroy, (Handle handle), (unmarked(handle)), t.gpu.forget(handle))
SUREFUSE_HOOK(cuTexObjectGetResourceDesc, (void* result, Handle handle), real(result, unmarked(handle)))
SUREFUSE_HOOK(cuTexObjectGetResourceViewDesc, (void* result, Handle handle), real(result, unmarked(handle)))
SUREFUSE_HOOK(cuTexObjectGetTextureDesc, (void* result, Handle handle), real(result, unmarked(handle)))
SUREFUSE_HOOK(cuSurfObjectGetResourceDesc, (void* result, Handle handle), real(result, unmarked(handle)))

SUREFUSE_AFTER(cuTensorMapEncodeTiled,
               (void* map, int element, std::uint32_t rank, Address address, const std::uint64_t* extents,
                const std::uint64_t* strides, const std::uint32_t* box, const std::uint32_t* element_strides,
                int interleave, int swizzle, int promotion, int fill),
               (map, element, rank, address, extents, strides, box, element_strides, interleave, swizzle,
                promotion, fill),
               t.gpu.remember(map, abi::tiled_map(element, rank, extents, strides, box, element_strides,
                                                  {interleave, swizzle, promotion, fill})))

}  // namespace surefuse::intercept
