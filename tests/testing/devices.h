// Runs one test body on every device that this machine has.
//
//   using Softmax = surefuse::test::OnEachDevice;
//   SUREFUSE_ON_EACH_DEVICE(Softmax);
//   TEST_P(Softmax, RowsSumToOne) { ... device() ... }
//
// `--gtest_filter='*/cuda'` then picks one device.
#pragma once

#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <vector>

#include "backend/backend.h"

namespace surefuse::test {

/// "cpu", "sim", and "cuda" or "hip" if there is such a GPU.
std::vector<std::string> device_names();
/// Those that run CUDA.
std::vector<std::string> cuda_device_names();

/// Why NVRTC cannot be used, or nothing. With `CI=true`, a reason also fails the test.
std::string missing_nvrtc();

class OnEachDevice : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;

  backend::Device& device() const { return *device_; }
  const std::shared_ptr<backend::Device>& shared_device() const { return device_; }
  bool on_gpu_target() const { return device_->target().is_gpu(); }

 private:
  std::shared_ptr<backend::Device> device_;
};

std::string name_of_device(const ::testing::TestParamInfo<std::string>& parameter);

}  // namespace surefuse::test

#define SUREFUSE_ON_DEVICES(suite, names) \
  INSTANTIATE_TEST_SUITE_P(, suite, ::testing::ValuesIn(names), ::surefuse::test::name_of_device)
#define SUREFUSE_ON_EACH_DEVICE(suite) SUREFUSE_ON_DEVICES(suite, ::surefuse::test::device_names())
#define SUREFUSE_ON_CUDA_DEVICES(suite) SUREFUSE_ON_DEVICES(suite, ::surefuse::test::cuda_device_names())

#define SUREFUSE_NEEDS_NVRTC() \
  if (const std::string why = ::surefuse::test::missing_nvrtc(); !why.empty()) GTEST_SKIP() << why
