#include "graph/access.h"
#include "runtime/call_range.h"
#include "runtime/executable.h"
#include "support/error.h"
#include "surefuse/runtime.h"

namespace surefuse {
namespace {

/// The caller's pointers belong to one device, so none is picked for them.
std::shared_ptr<backend::Device> open_named_device(const std::string& name) {
  if (name.empty()) fail("the device has no name; give one such as cpu or cuda");
  return backend::open_device(name);
}

}  // namespace

CompiledProgram::CompiledProgram(const Program& program, const CompileOptions& options)
    : executable_(std::make_shared<runtime::Executable>(
          graph::Access::graph_of(program), open_named_device(options.device),
          plan::MathOptions{.portable = options.math == Math::Portable, .fma = options.fma})) {}

std::vector<TensorType> CompiledProgram::output_types(List<Argument> inputs,
                                                      List<SymbolValue> symbols) const {
  const graph::Program& program = executable_->program();
  return runtime::output_types(program, runtime::bind_inputs(program, inputs, symbols));
}

void CompiledProgram::run(List<Argument> inputs, List<Buffer> outputs, void* stream,
                          List<SymbolValue> symbols) const {
  executable_->run(inputs, outputs, {.stream = stream, .symbols = symbols});
}

void CompiledProgram::run(List<Argument> inputs, List<Buffer> outputs, std::span<std::byte> workspace,
                          void* stream, List<SymbolValue> symbols) const {
  executable_->run(inputs, outputs, {.stream = stream, .symbols = symbols, .workspace = workspace});
}

std::size_t CompiledProgram::prepare(List<SizeRange> sizes) const {
  return executable_->prepare(runtime::CallRange(executable_->program(), sizes));
}

std::size_t CompiledProgram::prepare(List<Argument> inputs, List<Buffer> outputs,
                                     List<SizeRange> sizes) const {
  return executable_->prepare(runtime::CallRange(executable_->program(), inputs, outputs, sizes));
}

void CompiledProgram::forbid_compiling() const { executable_->forbid_compiling(); }

struct DeviceMemory::State {
  State(const std::string& name, std::size_t size)
      : device(open_named_device(name)), memory(*device, size), size(size) {
    device->synchronize(nullptr);  // so that any stream may use it
  }

  std::byte* part(std::size_t offset, std::size_t bytes) const {
    if (offset > size || bytes > size - offset)
      fail("cannot copy {} bytes at offset {} of a memory that has {}", bytes, offset, size);
    return memory.data() + offset;
  }

  const std::shared_ptr<backend::Device> device;
  const backend::Memory memory;
  const std::size_t size;
};

DeviceMemory::DeviceMemory(const std::string& device, std::size_t bytes)
    : state_(std::make_shared<State>(device, bytes)) {}

std::span<std::byte> DeviceMemory::bytes() const { return {state_->memory.data(), state_->size}; }

void DeviceMemory::upload(std::span<const std::byte> from_host, std::size_t offset) const {
  state_->device->upload(state_->part(offset, from_host.size()), from_host.data(), from_host.size());
}

void DeviceMemory::download(std::span<std::byte> to_host, std::size_t offset) const {
  state_->device->download(to_host.data(), state_->part(offset, to_host.size()), to_host.size());
}

}  // namespace surefuse
