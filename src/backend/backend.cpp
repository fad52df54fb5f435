#include "backend/backend.h"

#include <charconv>

#include "backend/cpu/cpu_device.h"
#include "backend/cuda/cuda_device.h"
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

std::shared_ptr<Device> open_hip_or_cpu_device() {
  try {
    return open_hip_device(hip::open_runtime(), 0);
  } catch (const Error&) {
    return open_cpu_device();
  }
}

/// A GPU that is no target of ours, such as an old one or one in a laptop's processor, counts as none.
std::shared_ptr<Device> open_default_device() {
  cuda::Driver driver;
  try {
    driver = cuda::open_driver();
    target_of_gpu(driver, 0);
  } catch (const Error&) {
    return open_hip_or_cpu_device();
  }
  return open_cuda_device(driver, 0);
}

DeviceStatus survey(const std::string& name) {
  try {
    const std::shared_ptr<Device> device = open_device(name);
    const std::string compiler = open_compiler(device->target())->version();
    return {name, true, formatted("{}; compiler: {}", device->description(), compiler)};
  } catch (const Error& error) {
    return {name, false, error.what()};
  }
}

}  // namespace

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

std::vector<DeviceStatus> survey_devices() {
  return {survey("cpu"), survey("cuda"), survey("hip"), survey("sim")};
}

}  // namespace surefuse::backend
