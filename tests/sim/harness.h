// Builds kernels from CUDA or PTX text, and launches them in the simulator.
#pragma once

#include <gmock/gmock.h>

#include <set>
#include <string>
#include <vector>

#include "sim/simulator.h"
#include "testing/devices.h"

namespace surefuse::sim {

/// With line information; the source is called "kernel.cu".
std::string compile_to_ptx(const std::string& source, std::vector<std::string> flags = {},
                           const std::string& architecture = "compute_90");

/// A kernel `k(parameters)` around `body`, with registers %p, %h (16 bits), %r (32) and %rd (64), 20 of each.
std::string ptx_kernel(const std::string& parameters, const std::string& body,
                       const std::string& before = "");

/// One launch of a module's first kernel. Arguments are given in the order of its parameters.
class Trial {
 public:
  Trial(const std::string& ptx, Dim3 grid, Dim3 block);

  template <class T>
  Trial& buffer(const std::string& name, Role role, const std::vector<T>& values, bool initialized = false) {
    return add_buffer({name, const_cast<T*>(values.data()), values.size() * sizeof(T), role, initialized});
  }
  template <class T>
  Trial& input(const std::string& name, const std::vector<T>& values) {
    return buffer(name, Role::Input, values);
  }
  template <class T>
  Trial& output(const std::string& name, std::vector<T>& values) {
    return buffer(name, Role::Output, values);
  }
  template <class T>
  Trial& value(const T& value) {
    return add_bytes(&value, sizeof value);
  }

  Outcome run() const { return module_.launch(module_.kernels().at(0).name, launch); }

  Launch launch;

 private:
  Trial& add_buffer(const Buffer& buffer);
  Trial& add_bytes(const void* bytes, size_t size);

  Module module_;
  size_t next_parameter_ = 0;
};

/// Every finding and any trap, a line each; empty for a clean run.
std::string problems(const Outcome& outcome);
std::set<std::string> kinds(const Outcome& outcome);

/// Whole numbers from -8 to 8 in no order, so that sums of them are exact.
template <class T = float>
std::vector<T> small_numbers(size_t count) {
  std::vector<T> values(count);
  for (size_t i = 0; i < count; ++i)
    values[i] = static_cast<T>(static_cast<int>((i * i * 7 + i * 13) % 17) - 8);
  return values;
}

class WithNvrtc : public ::testing::Test {
 protected:
  void SetUp() override { SUREFUSE_NEEDS_NVRTC(); }
};

}  // namespace surefuse::sim
