// What `capture` must know of a program to dump or replace its kernels: its code, kernels and textures.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "intercept/observer.h"
#include "intercept/real_gpu.h"

namespace surefuse::intercept {

class Tracker {
 public:
  /// Whether a dump or a replacement was asked for. If not, calls go straight to the driver.
  static bool is_wanted();
  /// Runs `body` under the lock, and returns the code of its `CudaError`. An `Error` ends the process.
  static int serve(const std::function<void(Tracker&)>& body);

  /// The owner is a module or a library.
  void add_image(void* owner, const void* image);
  void add_file(void* owner, const char* path);
  void add_module_of(void* library, void* module);
  /// For a function that came from a library's kernel.
  void add_function_of(void* kernel, void* function);
  void unload(void* owner);
  /// For when a context may have ended, and its handles may come again.
  void forget_kernels();

  /// `handle` is a function or a kernel, and `original` returns the driver's code.
  void launch(void* handle, Launch launch, void** arguments, void** extra,
              const std::function<int()>& original);

  /// New memory is filled with ones, so that what a program leaves unwritten is the same in every dump.
  void fill(Range range) const;
  void fill_in_stream(Range range, Stream stream) const;
  void fill_array(Address array, const abi::ArrayDescriptor& descriptor) const;
  /// Returns the handle that the program gets.
  std::uint64_t add_texture(std::uint64_t handle, const abi::Resource<abi::ArrayFormat>& resource,
                            const abi::TextureDescriptor* sampler, bool has_view);

  bool dumps() const { return observer_.dumps(); }

  RealGpu gpu{kRealDriver};

 private:
  struct Binary {
    std::string copy;
    std::vector<std::string_view> parts;
  };

  Tracker() = default;
  static Tracker& get();
  const Kernel& kernel_of(void* handle);
  Module* module_of(void* function);

  const Log log_{kCaptureLog};
  Observer observer_{gpu, log_};
  // These are only looked up.
  std::map<void*, std::shared_ptr<const Binary>> images_;
  std::map<void*, std::unique_ptr<Module>> modules_;
  std::map<std::pair<void*, void*>, Kernel> kernels_;  // by context and handle
};

}  // namespace surefuse::intercept
