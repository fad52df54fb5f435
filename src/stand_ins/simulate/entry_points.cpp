// Finds the driver's functions by name.
#include <dlfcn.h>

#include "stand_ins/simulate/stand_in.h"

namespace surefuse::intercept {
namespace {

std::string file_at(const void* address) {
  Dl_info info{};
  return dladdr(address, &info) != 0 && info.dli_fname != nullptr ? info.dli_fname : "the program";
}

/// Its latest version.
void find_function(const char* name, void** function, int* status) {
  static void* const library =
      dlopen(file_at(reinterpret_cast<void*>(file_at)).c_str(), RTLD_LAZY | RTLD_NOLOAD);
  out(function) = nullptr;
  for (const char* version : {"_v4", "_v3", "_v2", ""}) {
    if (*function == nullptr) *function = dlsym(library, formatted("{}{}", &out(name), version).c_str());
  }
  if (status != nullptr) *status = *function == nullptr;
}

}  // namespace

SUREFUSE_CALL(cuGetProcAddress, (const char* name, void** function), find_function(name, function, nullptr))
SUREFUSE_CALLS(cudaGetDriverEntryPointByVersion, cuGetProcAddress_v2,
               (const char* name, void** function, int, std::uint64_t, int* status),
               find_function(name, function, status))
SUREFUSE_CALL(cudaGetDriverEntryPoint, (const char* name, void** function, std::uint64_t, int* status),
              find_function(name, function, status))

/// The driver's private interface. NVIDIA's runtime cannot start without it, though its compilers can.
SUREFUSE_EXPORT int cuGetExportTable() {
  const std::string caller = file_at(__builtin_return_address(0));
  if (caller.find("libnvrtc") != std::string::npos || caller.find("libnvJitLink") != std::string::npos)
    return abi::kNotSupported;
  StandIn::get().log.give_up(formatted(
      "{} has the CUDA runtime linked in statically, so the simulator cannot stand in for it. Build it with "
      "'nvcc -cudart shared', or in CMake with -DCMAKE_CUDA_RUNTIME_LIBRARY=Shared. NVIDIA's own libraries, "
      "such as "
      "cuBLAS, run only on a GPU",
      caller));
}

}  // namespace surefuse::intercept
