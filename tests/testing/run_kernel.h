// Runs one kernel, of hand-built IR or hand-written source, on vectors in the host's memory.
//
//   std::vector<float> x{1, 2}, y(2);
//   run_kernel(device(), kernel, /*blocks=*/1, {in(x), out(y), by_value<std::int32_t>(2)});
#pragma once

#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "lower/kernel.h"

namespace surefuse::test {

struct KernelArgument {
  bool is_pointer = true;
  backend::Region::Role role = backend::Region::Role::Input;
  void* host = nullptr;
  std::size_t bytes = 0;
  std::uint64_t bits = 0;  // of a number
};

template <class T>
KernelArgument in(const std::vector<T>& elements) {
  return {true, backend::Region::Role::Input, const_cast<T*>(elements.data()), elements.size() * sizeof(T)};
}

/// The simulator insists that the kernel writes every element, and reads none before that.
template <class T>
KernelArgument out(std::vector<T>& elements) {
  return {true, backend::Region::Role::Output, elements.data(), elements.size() * sizeof(T)};
}

/// Elements that the kernel does not write keep their values.
template <class T>
KernelArgument in_out(std::vector<T>& elements) {
  return {true, backend::Region::Role::InOut, elements.data(), elements.size() * sizeof(T)};
}

template <class T>
KernelArgument by_value(T value) {
  KernelArgument argument{.is_pointer = false, .bytes = sizeof(T)};
  std::memcpy(&argument.bits, &value, sizeof(T));
  return argument;
}

/// A compiled kernel, for several launches.
class LoadedKernel {
 public:
  LoadedKernel(backend::Device& device, const backend::Entry& entry, const std::string& source);
  LoadedKernel(backend::Device& device, const ir::Kernel& kernel);

  /// Copies the vectors to aligned memory of the device, launches, waits, and copies back what may be
  /// written.
  void run(std::int64_t blocks, const std::vector<KernelArgument>& arguments) const;

 private:
  backend::Device& device_;
  std::unique_ptr<backend::Kernel> kernel_;
};

inline void run_kernel(backend::Device& device, const ir::Kernel& kernel, std::int64_t blocks,
                       const std::vector<KernelArgument>& arguments) {
  LoadedKernel(device, kernel).run(blocks, arguments);
}

}  // namespace surefuse::test
