// Compiles a program, and runs it on the caller's memory and streams.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "surefuse/dtype.h"

namespace surefuse {

class Program;
namespace runtime {
class Executable;
}

/// A function's parameter that takes braces, a vector, an array or a span. It owns nothing.
template <class T>
struct List : std::span<const T> {
  using std::span<const T>::span;
  List() = default;
  List(std::span<const T> items) : std::span<const T>(items) {}
  List(std::initializer_list<T> items) : std::span<const T>(items.begin(), items.size()) {}
};

/// A tensor in the memory of the device. It owns its shape and its strides, but not its elements.
class Buffer {
 public:
  /// `data` is the element whose indices are all 0. Strides count elements and may have any sign; without
  /// them the tensor is contiguous. An output needs a pointer that is not to const.
  Buffer(void* data, DType dtype, List<std::int64_t> shape, List<std::int64_t> strides = {});
  Buffer(const void* data, DType dtype, List<std::int64_t> shape, List<std::int64_t> strides = {});
  Buffer(std::nullptr_t, DType dtype, List<std::int64_t> shape, List<std::int64_t> strides = {});

  const void* data() const { return data_; }
  bool writable() const { return writable_; }
  DType dtype() const { return dtype_; }
  std::span<const std::int64_t> shape() const { return {sizes(), rank_}; }
  std::span<const std::int64_t> strides() const { return {sizes() + rank_, rank_}; }

 private:
  const std::int64_t* sizes() const { return many_sizes_.empty() ? few_sizes_.data() : many_sizes_.data(); }

  const void* data_;
  bool writable_ = false;
  DType dtype_;
  std::size_t rank_;
  std::array<std::int64_t, 12> few_sizes_{};  // so that the usual ranks need no allocation
  std::vector<std::int64_t> many_sizes_;
};

/// One input: a tensor, or a number for a `scalar`.
using Argument = std::variant<Buffer, std::int64_t, double, bool>;

/// The value of a symbol that the inputs' shapes do not give.
struct SymbolValue {
  std::string_view name;
  std::int64_t value = 0;
};

/// The values of a symbol: `min`, `min + step` and so on, up to and including `max`.
struct SizeRange {
  std::string_view name;
  std::int64_t min = 0;
  std::int64_t max = min;
  std::int64_t step = 1;
};

struct TensorType {
  DType dtype = DType::F32;
  std::vector<std::int64_t> shape;

  bool operator==(const TensorType&) const = default;
};

enum class Math : std::uint8_t {
  Default,   ///< May use the hardware's approximations, within documented bounds.
  Portable,  ///< The same bits on every device.
};

struct CompileOptions {
  std::string device = "cpu";  ///< "cpu", "cuda", "cuda:1", "hip", "sim" or "sim:sm_80".
  Math math = Math::Default;
  bool fma = true;  ///< `SUREFUSE_DISABLE_FMA=1` turns it off too.
};

/// A program on a device. Copies share their kernels, and any number of threads may run one at once.
class CompiledProgram {
 public:
  /// Kernels are made by `prepare`, or by the first `run` that needs them. Throws an `Error` if the device is
  /// missing.
  explicit CompiledProgram(const Program& program, const CompileOptions& options = {});

  /// What `run` expects as outputs for these inputs, whose pointers are not looked at.
  std::vector<TensorType> output_types(List<Argument> inputs, List<SymbolValue> symbols = {}) const;

  /// Takes the inputs and the outputs in the order of their declaration; an output may overlap inputs.
  /// On a GPU it queues its kernels on `stream`, a `cudaStream_t`, and returns; elsewhere it finishes first.
  /// A bad argument throws an `Error` before anything is written.
  void run(List<Argument> inputs, List<Buffer> outputs, void* stream = nullptr,
           List<SymbolValue> symbols = {}) const;

  /// The same, with its temporaries in `workspace`, which is the device's memory at a multiple of 256 bytes.
  /// It allocates nothing there. Calls that may run at the same time need a workspace each.
  void run(List<Argument> inputs, List<Buffer> outputs, std::span<std::byte> workspace,
           void* stream = nullptr, List<SymbolValue> symbols = {}) const;

  /// Compiles for every combination of these sizes, of which there may be 65,536, and for tensors that are
  /// contiguous, aligned to 16 bytes and apart. Gives the bytes of a workspace that serves all those calls.
  std::size_t prepare(List<SizeRange> sizes) const;

  /// The same for tensors with the strides, alignments and overlaps of these, whose memory is not touched and
  /// may be null. A symbol without a range keeps the value that it has in them.
  std::size_t prepare(List<Argument> inputs, List<Buffer> outputs, List<SizeRange> sizes = {}) const;

  /// From now on, a `run` of any copy throws an `Error` where it would compile or load a kernel.
  void forbid_compiling() const;

 private:
  std::shared_ptr<runtime::Executable> executable_;
};

/// Memory of a device, at a multiple of 256 bytes, for a caller without an allocator. Copies share it.
class DeviceMemory {
 public:
  /// `device` is as in `CompileOptions`.
  DeviceMemory(const std::string& device, std::size_t bytes);

  std::span<std::byte> bytes() const;

  /// Both follow the work on the default stream, and have finished when they return.
  void upload(std::span<const std::byte> from_host, std::size_t offset = 0) const;
  void download(std::span<std::byte> to_host, std::size_t offset = 0) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace surefuse
