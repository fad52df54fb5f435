#include "graph/access.h"
#include "runtime/executable.h"
#include "surefuse/runtime.h"

namespace surefuse {

CompiledProgram::CompiledProgram(const Program& program, const CompileOptions& options)
    : executable_(std::make_shared<runtime::Executable>(
          graph::Access::graph_of(program), backend::open_device(options.device),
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
