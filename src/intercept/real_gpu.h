// The GPU of this thread's current context, through NVIDIA's driver.
#pragma once

#include <string>

#include "intercept/cuda_abi.h"
#include "intercept/gpu.h"

namespace surefuse::intercept {

// X(exported symbol, parameters...). Handles are plain pointers.
#define SUREFUSE_INTERCEPTED_DRIVER(X)                                                                      \
  X(cuGetErrorString, int, const char**)                                                                    \
  X(cuInit, unsigned)                                                                                       \
  X(cuDeviceGet, int*, int)                                                                                 \
  X(cuDeviceGetAttribute, int*, int, int)                                                                   \
  X(cuDevicePrimaryCtxRetain, void**, int)                                                                  \
  X(cuCtxSetCurrent, void*)                                                                                 \
  X(cuCtxGetCurrent, void**)                                                                                \
  X(cuCtxGetDevice, int*)                                                                                   \
  X(cuThreadExchangeStreamCaptureMode, int*)                                                                \
  X(cuStreamCreate, Stream*, unsigned)                                                                      \
  X(cuStreamDestroy_v2, Stream)                                                                             \
  X(cuStreamSynchronize, Stream)                                                                            \
  X(cuStreamIsCapturing, Stream, int*)                                                                      \
  X(cuModuleLoadDataEx, void**, const void*, unsigned, int*, void**)                                        \
  X(cuModuleGetFunction, void**, void*, const char*)                                                        \
  X(cuModuleGetGlobal_v2, Address*, std::size_t*, void*, const char*)                                       \
  X(cuKernelGetFunction, void**, void*)                                                                     \
  X(cuFuncGetModule, void**, void*)                                                                         \
  X(cuFuncGetName, const char**, void*)                                                                     \
  X(cuFuncGetParamInfo, void*, std::size_t, std::size_t*, std::size_t*)                                     \
  X(cuFuncSetAttribute, void*, int, int)                                                                    \
  X(cuLaunchKernelEx, const abi::LaunchConfig<unsigned>*, void*, void**, void**)                            \
  X(cuMemGetAddressRange_v2, Address*, std::size_t*, Address)                                               \
  X(cuMemAllocAsync, Address*, std::size_t, Stream)                                                         \
  X(cuMemFreeAsync, Address, Stream)                                                                        \
  X(cuMemsetD8Async, Address, unsigned char, std::size_t, Stream)                                           \
  X(cuMemcpyAsync, Address, Address, std::size_t, Stream)                                                   \
  X(cuMemcpy3DAsync_v2, const abi::Copy*, Stream)                                                           \
  X(cuArray3DCreate_v2, Address*, const abi::ArrayDescriptor*)                                              \
  X(cuArray3DGetDescriptor_v2, abi::ArrayDescriptor*, Address)                                              \
  X(cuTexObjectCreate, std::uint64_t*, const abi::PaddedResource*, const abi::TextureDescriptor*,           \
    const void*)                                                                                            \
  X(cuSurfObjectCreate, std::uint64_t*, const abi::PaddedResource*)                                         \
  X(cuTensorMapEncodeTiled, void*, int, std::uint32_t, Address, const std::uint64_t*, const std::uint64_t*, \
    const std::uint32_t*, const std::uint32_t*, int, int, int, int)

class RealGpu final : public Gpu {
 public:
  struct Driver {
#define SUREFUSE_DECLARE(name, ...) int (*name)(__VA_ARGS__) = nullptr;
    SUREFUSE_INTERCEPTED_DRIVER(SUREFUSE_DECLARE)
#undef SUREFUSE_DECLARE
  };

  /// Throws an `Error` if the driver is missing, or from before CUDA 12.4.
  explicit RealGpu(const std::string& library);

  const Driver& driver() const { return driver_; }
  std::string describe(int result) const;
  /// Throws an `Error` of the form "cannot `action`: the driver's reason".
  void check(int result, std::string_view action) const;

  /// For a process that has no context yet.
  void select(int ordinal) const;
  /// A module that the program has loaded.
  std::unique_ptr<Module> adopt(void* module, std::function<Code()> unpack) const;
  /// Without its module.
  Kernel describe_function(void* function) const;
  bool is_capturing(Stream stream) const;
  void fill_with_ones(Range range) const;
  void upload_array(const Image& image, Address array, std::string_view texels) const;

  bool is_simulated() const override { return false; }
  int capability() override;
  std::unique_ptr<Module> load(Code code) override;
  void launch(const Launch& launch) override;
  void synchronize(Stream stream) override;
  std::optional<Range> allocation_at(Address address) override;
  Address allocate(std::uint64_t size, Stream stream) override;
  void release(Address address, Stream stream) override;
  void copy(Address to, Range from, Stream stream) override;
  void upload(Address to, std::string_view bytes) override;
  std::string download(Range from) override;
  Address create_array(const Image& image, std::string_view texels) override;
  std::string download_array(const Image& image, Address array) override;
  std::uint64_t create_texture(const Texture& texture) override;
  sim::EncodedTensorMap encode(const files::TiledMap& map, Address address) override;

 private:
  /// Does the work on a stream of its own and waits, so that it disturbs no stream that is being captured.
  void aside(std::string_view action, const std::function<int(Stream)>& work) const;

  Driver driver_;
};

}  // namespace surefuse::intercept
