#include "cli/device_call.h"

#include "reference/reference.h"
#include "support/integers.h"
#include "support/layout.h"

namespace surefuse::cli {
namespace {

using reference::HostTensor;

Argument scalar_argument(graph::Literal value) {
  if (graph::is_float(value.dtype)) return value.real();
  if (value.dtype == DType::Bool) return value.bits != 0;
  return value.integer();
}

void* address(const Buffer& buffer) { return const_cast<void*>(buffer.data()); }

}  // namespace

DeviceCall::DeviceCall(runtime::Executable& executable, std::span<const std::int64_t> symbols)
    : executable_(&executable), symbols_(symbols.begin(), symbols.end()) {
  const graph::Program& program = executable.program();
  for (std::size_t i = 0; i < symbols.size(); ++i) named_symbols_.push_back({program.symbols[i], symbols[i]});
  for (const TensorType& type : runtime::output_types(program, symbols)) {
    outputs_.push_back(allocate(type.dtype, type.shape));
  }
}

DeviceCall::DeviceCall(runtime::Executable& executable, std::span<const std::int64_t> symbols,
                       std::span<const HostTensor> inputs)
    : DeviceCall(executable, symbols) {
  const graph::Program& program = executable.program();
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const HostTensor& input = inputs[i];
    if (program[program.inputs[i].value].op == graph::Op::Scalar) {
      inputs_.push_back(scalar_argument(input.at(0)));
      continue;
    }
    const Buffer buffer = allocate(input.dtype, input.shape);
    if (input.size() > 0) executable.device().upload(address(buffer), input.bytes.data(), input.bytes.size());
    inputs_.emplace_back(buffer);
  }
}

Buffer DeviceCall::allocate(DType dtype, std::span<const std::int64_t> shape) {
  const std::int64_t bytes = checked_mul(element_count(shape), size_of(dtype));
  bytes_ += bytes;
  return {static_cast<void*>(memory_.emplace_back(executable_->device(), bytes).data()), dtype, shape};
}

DeviceCall DeviceCall::duplicate() const {
  DeviceCall twin(*executable_, symbols_);
  twin.inputs_ = inputs_;
  for (Argument& input : twin.inputs_) {
    const Buffer* original = std::get_if<Buffer>(&input);
    if (original == nullptr || original->data() == nullptr) continue;
    const Buffer buffer = twin.allocate(original->dtype(), original->shape());
    executable_->device().copy(address(buffer), original->data(),
                               element_count(buffer.shape()) * size_of(buffer.dtype()), nullptr);
    input = buffer;
  }
  return twin;
}

void DeviceCall::launch(backend::Stream stream, std::optional<std::span<std::byte>> workspace) const {
  executable_->run(inputs_, outputs_, {stream, named_symbols_, workspace});
}

std::vector<HostTensor> DeviceCall::results() const {
  backend::Device& device = executable_->device();
  std::vector<HostTensor> results = reference::poisoned_outputs(executable_->program(), symbols_);
  for (std::size_t i = 0; i < results.size(); ++i) {
    const std::vector<std::byte>& bytes = results[i].bytes;
    if (!bytes.empty()) device.upload(address(outputs_[i]), bytes.data(), bytes.size());
  }
  launch();
  device.synchronize(nullptr);
  for (std::size_t i = 0; i < results.size(); ++i) {
    std::vector<std::byte>& bytes = results[i].bytes;
    if (!bytes.empty()) device.download(bytes.data(), outputs_[i].data(), bytes.size());
  }
  return results;
}

}  // namespace surefuse::cli
