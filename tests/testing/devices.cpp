#include "testing/devices.h"

#include <algorithm>

#include "backend/cuda/driver.h"
#include "backend/cuda/nvrtc.h"
#include "support/environment.h"
#include "surefuse/error.h"

namespace surefuse::test {
namespace {

void fail_fatally(const char* reason) { FAIL() << reason; }

bool has_amd_gpu() {
  try {
    return backend::open_device("hip") != nullptr;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

std::vector<std::string> cuda_device_names() {
  try {
    backend::cuda::open_driver();
    return {"sim", "cuda"};
  } catch (const Error&) {
    return {"sim"};
  }
}

std::vector<std::string> device_names() {
  std::vector<std::string> names = cuda_device_names();
  names.insert(names.begin(), "cpu");
  if (has_amd_gpu()) names.emplace_back("hip");
  return names;
}

std::string missing_nvrtc() {
  try {
    const backend::Nvrtc nvrtc;
    return "";
  } catch (const Error& error) {
    if (environment_variable("CI") == "true") fail_fatally(error.what());
    return error.what();
  }
}

void OnEachDevice::SetUp() {
  if (GetParam() != "cpu" && GetParam() != "hip") {
    SUREFUSE_NEEDS_NVRTC();
  }
  device_ = backend::open_device(GetParam());
}

std::string name_of_device(const ::testing::TestParamInfo<std::string>& parameter) {
  std::string name = parameter.param;
  std::ranges::replace(name, ':', '_');
  return name;
}

}  // namespace surefuse::test
