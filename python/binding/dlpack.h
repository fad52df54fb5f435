// The parts of DLPack 1.x that nanobind does not declare.
#pragma once

#include <nanobind/ndarray.h>

#include <cstdint>

namespace surefuse::python::dlpack {

using Device = nanobind::dlpack::device;
using Tensor = nanobind::dlpack::dltensor;

constexpr std::uint32_t kMajorVersion = 1;
constexpr std::int32_t kCpu = nanobind::device::cpu::value;
constexpr std::int32_t kCudaHost = nanobind::device::cuda_host::value;

struct Version {
  std::uint32_t major;
  std::uint32_t minor;
};

/// What a capsule named "dltensor_versioned" holds. One named "dltensor" starts with its `Tensor`.
struct VersionedTensor {
  Version version;
  void* manager;
  void (*deleter)(VersionedTensor*);
  std::uint64_t flags;
  Tensor tensor;
};

/// What `__dlpack_c_exchange_api__` holds. The functions give 0, or else set a Python error.
struct ExchangeApi {
  Version version;
  const ExchangeApi* older;
  void* allocate;
  void* export_owned;
  void* import_owned;
  int (*borrow)(void* object, Tensor* tensor);
  int (*current_stream)(std::int32_t device_type, std::int32_t device_id, void** stream);
};

}  // namespace surefuse::python::dlpack
