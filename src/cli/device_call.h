// One call's arguments, in a device's memory.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "backend/backend.h"
#include "reference/host_tensor.h"
#include "runtime/executable.h"

namespace surefuse::cli {

class DeviceCall {
 public:
  /// Copies the inputs to the executable's device, and makes room for the outputs.
  DeviceCall(runtime::Executable& executable, std::span<const std::int64_t> symbols,
             std::span<const reference::HostTensor> inputs);

  /// Another call on equal inputs, in memory of its own.
  DeviceCall duplicate() const;

  void launch(backend::Stream stream = nullptr, std::optional<std::span<std::byte>> workspace = {}) const;

  /// Poisons the outputs, runs, waits, and returns them.
  std::vector<reference::HostTensor> results() const;

  /// Of all input and output tensors.
  std::int64_t bytes() const { return bytes_; }

 private:
  DeviceCall(runtime::Executable& executable, std::span<const std::int64_t> symbols);
  Buffer allocate(DType dtype, std::span<const std::int64_t> shape);

  runtime::Executable* executable_;
  std::vector<std::int64_t> symbols_;
  std::vector<SymbolValue> named_symbols_;
  std::vector<backend::Memory> memory_;
  std::int64_t bytes_ = 0;
  std::vector<Argument> inputs_;
  std::vector<Buffer> outputs_;
};

}  // namespace surefuse::cli
