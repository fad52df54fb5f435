#include "backend/backend.h"

#include <charconv>

#include "backend/cpu/cpu_device.h"
#include "backend/cuda/cuda_device.h"
#include "backend/cuda/gpu_target.h"
#include "backend/hip/hip_device.h"
#include "backend/sim/sim_device.h"
#include "support/error.h"

namespace surefuse::backend {
namespace {

int parse_ordinal(std::string_view text) {
  int ordinal = -1;
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), ordinal);
  if (parsed.ptr != text.data() + text.size() || ordinal < 0) fail("'{}' is not the number of a GPU", text);
  return ordinal;
}

/// An AMD GPU that is no known target, such as one in a laptop's processor, must be asked for.
std::shared_ptr<Device> open_hip_or_cpu_device() {
  try {
    std::shared_ptr<Device> device = open_hip_device(hip::open_runtime(), 0);
    return plan::is_known_target(device->target().name) ? device : open_cpu_device();
  } catch (const Error&) {
    return open_cpu_device();
  }
}

/// An NVIDIA GPU that is no known target counts only if there is a compiler for it.
std::shared_ptr<Device> open_default_device() {
  cuda::Driver driver;
  try {
    driver = cuda::open_driver();
    const plan::Target target = plan::infer_target(cuda::architecture_of(driver, cuda::find_gpu(driver, 0)));
    if (!plan::is_known_target(target.name)) open_compiler(target);
  } catch (const Error&) {
    return open_hip_or_cpu_device();
  }
  return open_cuda_device(driver, 0);
}

}  // namespace

EncodedTensorMap Device::encode(const TensorMap& /*map*/) const {
  fail("device {} has no tensor maps", name());
}

std::shared_ptr<Device> open_device(std::string_view name) {
  if (name.empty()) return open_default_device();
  if (name == "cpu") return open_cpu_device();
  if (name == "sim") return open_sim_device(plan::find_target("sm_90"));
  if (name.starts_with("sim:")) return open_sim_device(plan::find_target(name.substr(4)));
  if (name == "cuda" || name.starts_with("cuda:")) {
    const int ordinal = name == "cuda" ? 0 : parse_ordinal(name.substr(5));
    return open_cuda_device(cuda::open_driver(), ordinal);
  }
  if (name == "hip" || name.starts_with("hip:")) {
    const int ordinal = name == "hip" ? 0 : parse_ordinal(name.substr(4));
    return open_hip_device(hip::open_runtime(), ordinal);
  }
  fail("unknown device '{}'; the devices are cpu, cuda, cuda:N, hip, hip:N, sim and sim:TARGET", name);
}

}  // namespace surefuse::backend
