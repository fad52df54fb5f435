#include "graph/access.h"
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

}  // namespace surefuse
