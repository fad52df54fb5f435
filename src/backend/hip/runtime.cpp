#include "backend/hip/runtime.h"

#include <unistd.h>

#include "backend/hip/rocm.h"

namespace surefuse::backend::hip {

void Runtime::fail_to(Result result, const std::string& action) const {
  hipGetLastError();  // clears it, or PyTorch would report it after its next launch
  fail("cannot {}: {} (HIP error {})", action, hipGetErrorString(result), result);
}

bool has_kernel_driver() { return access("/dev/kfd", F_OK) == 0; }

Runtime open_runtime(std::string library) {
  const char* remedy = "the devices 'cpu' and 'sim:gfx942' need no GPU";
  if (library.empty()) {
    if (!has_kernel_driver())
      fail("there is no AMD GPU, or its driver is not loaded (no /dev/kfd); {}", remedy);
    library =
        find_library(rocm_places("HIP", nullptr, {"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so"}))
            .value_or("");
    if (library.empty())
      fail("the HIP runtime is missing; install ROCm 6 or later to run on an AMD GPU: {}", remedy);
  }
  void* handle = open_library(library, "the HIP runtime");

  Runtime runtime;
#define SUREFUSE_BIND(name, ...) \
  bind_function(runtime.name, handle, #name, "the HIP runtime is older than ROCm 6: it");
  SUREFUSE_HIP_FUNCTIONS(SUREFUSE_BIND)
  SUREFUSE_BIND(hipGetErrorString)
#undef SUREFUSE_BIND

  int count = 0;
  const Result started = runtime.hipGetDeviceCount(&count);
  if (started == kErrorNoDevice) fail("the HIP runtime finds no GPU; {}", remedy);
  runtime.check(started, "start the HIP runtime");
  return runtime;
}

}  // namespace surefuse::backend::hip
