#include "backend/cuda/driver.h"

#include "backend/library.h"

namespace surefuse::backend::cuda {

void Driver::fail_to(Result result, const std::string& action) const {
  const char* name = nullptr;
  const char* reason = nullptr;
  if (cuGetErrorName(result, &name) != kSuccess || cuGetErrorString(result, &reason) != kSuccess) {
    fail("cannot {}: CUDA error {}", action, result);
  }
  const char* hint = result == kErrorLaunchFailed
                         ? "; a kernel ends so when an index is out of range, or on another bad value"
                         : "";
  fail("cannot {}: {} ({}){}", action, reason, name, hint);
}

std::optional<int> installed_major_version() {
  void* handle = dlopen(kDriverLibrary, kOpenMode);
  if (handle == nullptr) return std::nullopt;
  const auto ask =
      reinterpret_cast<decltype(Driver::cuDriverGetVersion)>(dlsym(handle, "cuDriverGetVersion"));
  int version = 0;
  if (ask == nullptr || ask(&version) != kSuccess) return std::nullopt;
  return version / 1000;
}

Driver open_driver(const std::string& library) {
  const char* remedy = "the devices 'cpu' and 'sim' need no GPU";
  void* handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    fail("the NVIDIA driver is missing ({}); install it to run on a GPU: {}", loader_error(), remedy);
  }

  Driver driver;
#define SUREFUSE_BIND(name, symbol, ...) \
  bind_function(driver.name, handle, #symbol, "the NVIDIA driver is too old: it");
  SUREFUSE_CUDA_FUNCTIONS(SUREFUSE_BIND)
#undef SUREFUSE_BIND
  driver.cuFuncGetParamInfo =
      reinterpret_cast<decltype(driver.cuFuncGetParamInfo)>(dlsym(handle, "cuFuncGetParamInfo"));
  driver.cuTensorMapEncodeTiled =
      reinterpret_cast<decltype(driver.cuTensorMapEncodeTiled)>(dlsym(handle, "cuTensorMapEncodeTiled"));

  const Result started = driver.cuInit(0);
  if (started == kErrorNoDevice) fail("the NVIDIA driver finds no GPU; {}", remedy);
  driver.check(started, "start the NVIDIA driver");
  return driver;
}

}  // namespace surefuse::backend::cuda
