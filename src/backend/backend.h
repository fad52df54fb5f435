// Every back end behind one interface: load, allocate, launch and time. `compiler.h` makes the code to load.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "backend/compiler.h"
#include "plan/target.h"
#include "sim/tensor_map.h"

namespace surefuse::backend {

/// A `CUstream` or a `hipStream_t`, where null is the default one. Other devices ignore it, and finish each
/// job before returning.
using Stream = void*;

using sim::EncodedTensorMap;
using sim::TensorMap;

/// Of all that a device allocates.
constexpr std::size_t kAlignment = 256;
/// How much released memory a device keeps, so that a repeated call does not ask the system for its
/// workspace.
constexpr std::size_t kMostSpareBytes = std::size_t{1} << 30;

/// What every launch of a kernel has in common.
struct Entry {
  std::string name;
  int threads = 1;
  std::int64_t shared_bytes = 0;
  // Only hand-written GPU kernels use more axes than x.
  int threads_y = 1;
  int threads_z = 1;
  /// Where each parameter lies in `Launch::parameters`. A kernel that takes a tensor map needs this, since a
  /// GPU pads before one in a way of its own.
  std::vector<std::size_t> parameter_offsets;
};

/// The memory behind one pointer parameter.
struct Region {
  enum class Role : std::uint8_t {
    Input,    // only read
    Output,   // holds nothing yet, and every element must be written
    InOut,    // holds values, and may be written
    Scratch,  // holds nothing yet, and may be written
  };
  std::string name;
  Role role = Role::Input;
  void* data = nullptr;  // the element whose indices are all 0
  int element_bytes = 1;
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> strides;  // in elements
};

struct Launch {
  std::int64_t blocks = 1;
  std::int64_t bytes_moved = 0;           // tells a CPU whether threads will pay
  std::span<const std::byte> parameters;  // each at a multiple of its own size, with no padding at the end
  std::span<const Region> regions;        // needed only if `Device::checks_regions`
  Stream stream = nullptr;
  int blocks_y = 1;
  int blocks_z = 1;
  /// It may begin before the kernel ahead of it on the stream has ended, since it waits for that itself.
  bool is_dependent_launch = false;
};

/// A loaded kernel. It keeps alive what it needs of its device.
class Kernel {
 public:
  virtual ~Kernel() = default;
  virtual void launch(const Launch& launch) const = 0;
  /// Adds a place in the user's code to what the kernel prints for a fault, on a device where a launch cannot
  /// throw it.
  virtual void add_fault_site(const std::string& /*site*/) const {}
  /// The bytes of each parameter that the code declares, where the device can tell.
  virtual std::optional<std::vector<std::size_t>> parameter_sizes() const { return std::nullopt; }
};

/// Any number of threads may use one at once. Every failure is an `Error`.
class Device {
 public:
  virtual ~Device() = default;

  /// "cpu", "cuda:0", "sim".
  virtual std::string name() const = 0;
  /// The model, for reports.
  virtual std::string description() const = 0;
  virtual const plan::Target& target() const = 0;
  /// The last-level cache, which a benchmark's data must exceed; 0 if it is not known.
  virtual std::int64_t cache_bytes() const = 0;
  virtual bool checks_regions() const { return false; }

  /// Masks of what the processor can run, where the target's name leaves that open. Code that was compiled
  /// for one device runs on another that has every bit too.
  virtual std::vector<std::uint64_t> features() const { return {}; }

  /// What to compile for `load`.
  virtual Format format() const = 0;
  virtual bool loads(Format other) const { return other == format(); }
  virtual std::unique_ptr<Kernel> load(const Entry& entry, const std::string& code) = 0;

  /// The map as a kernel's parameter, which is aligned to 64 bytes. Its address is in this device's memory.
  virtual EncodedTensorMap encode(const TensorMap& map) const;

  /// Both are ordered on the stream, and may be captured with it. See `Memory`.
  virtual void* allocate(std::size_t bytes, Stream stream) = 0;
  virtual void release(void* memory, Stream stream) noexcept = 0;

  /// These two follow the work on the default stream, and have finished when they return.
  virtual void upload(void* to, const void* from_host, std::size_t bytes) = 0;
  virtual void download(void* to_host, const void* from, std::size_t bytes) = 0;
  /// Within the device, as fast as it can.
  virtual void copy(void* to, const void* from, std::size_t bytes, Stream stream) = 0;

  /// Waits for the stream, and throws if one of its kernels failed.
  virtual void synchronize(Stream stream) = 0;
  /// Whether work on the stream goes into a graph, and does not run now.
  virtual bool is_capturing(Stream /*stream*/) const { return false; }

  /// The seconds that each of `repeats` runs of `work` takes, after one to warm up. On a GPU, what `work`
  /// puts on the stream is captured in a graph and replayed between events, so the host's launch gaps do not
  /// count.
  virtual std::vector<double> time(const std::function<void(Stream)>& work, int repeats) = 0;
};

/// Device memory with an owner, which must not outlive the device. No bytes give a null pointer.
class Memory {
 public:
  Memory(Device& device, std::size_t bytes, Stream stream = nullptr)
      : data_(bytes == 0 ? nullptr : device.allocate(bytes, stream), Release{&device, stream}) {}

  std::byte* data() const { return static_cast<std::byte*>(data_.get()); }

 private:
  struct Release {
    Device* device;
    Stream stream;
    void operator()(void* memory) const { device->release(memory, stream); }
  };
  std::unique_ptr<void, Release> data_;
};

/// "cpu", "cuda", "cuda:1", "hip", "hip:1", "sim" or "sim:sm_80"; with no name, a GPU if there is one and
/// otherwise the CPU. Throws an `Error` that says what is missing and how to get it.
std::shared_ptr<Device> open_device(std::string_view name = {});

}  // namespace surefuse::backend
