#include "runtime/arguments.h"

#include <algorithm>

#include "backend/backend.h"
#include "graph/binding.h"
#include "reference/host_tensor.h"
#include "runtime/overlap.h"
#include "runtime/signature.h"
#include "support/error.h"
#include "support/layout.h"

namespace surefuse::runtime {
namespace {

using graph::NamedValue;
using graph::Program;
using reference::spell_type;

bool is_scalar(const Program& program, const NamedValue& input) {
  return program[input.value].op == graph::Op::Scalar;
}

void check_count(const char* role, const std::vector<NamedValue>& declared, std::size_t given) {
  if (given == declared.size()) return;
  fail("the program has {} ({}), but the call gives {}", counted(declared.size(), role),
       join(declared, ", ", [](const NamedValue& value) { return value.name; }), given);
}

void check_scalar(const Program& program, const NamedValue& input, const Argument& argument) {
  const DType dtype = program[input.value].dtype;
  if (std::holds_alternative<Buffer>(argument)) {
    fail("input '{}' is a scalar, so it takes a number and not a tensor", input.name);
  }
  if (std::holds_alternative<double>(argument) && !graph::is_float(dtype)) {
    fail("input '{}' is a scalar of {}, so it cannot take a floating-point number", input.name,
         name_of(dtype));
  }
}

const Buffer& checked_tensor(const Program& program, const NamedValue& input, const Argument& argument) {
  const graph::Node& node = program[input.value];
  const auto* buffer = std::get_if<Buffer>(&argument);
  if (buffer == nullptr || buffer->dtype() != node.dtype || buffer->shape().size() != node.shape.size()) {
    fail("input '{}' must be {}, but the call gives {}", input.name, graph::spell_type(program, input.value),
         buffer == nullptr ? "a number" : spell_type(buffer->dtype(), buffer->shape()));
  }
  return *buffer;
}

fuse::Layout checked_layout(const char* role, const std::string& name, const Buffer& buffer) {
  fuse::Layout layout{{buffer.strides().begin(), buffer.strides().end()}};
  if (element_count(buffer.shape()) == 0) return layout;
  const auto address = reinterpret_cast<std::uintptr_t>(buffer.data());
  if (address == 0) fail("{} '{}' has a null pointer", role, name);
  if (address % size_of(buffer.dtype()) != 0) {
    fail("{} '{}' is misaligned: the address of a tensor of {} must be a multiple of {}", role, name,
         name_of(buffer.dtype()), size_of(buffer.dtype()));
  }
  layout.aligned = address % kVectorBytes == 0;
  return layout;
}

void check_output(const std::string& name, const TensorType& type, const Buffer& output) {
  if (type != TensorType{output.dtype(), {output.shape().begin(), output.shape().end()}}) {
    fail("output '{}' must be {}, but the call gives {}", name, spell_type(type.dtype, type.shape),
         spell_type(output.dtype(), output.shape()));
  }
  if (!output.writable()) fail("output '{}' has a pointer to const", name);
  if (may_overlap_itself(output)) {
    fail("output '{}' overlaps itself: the shape is [{}] and the strides are [{}]", name,
         join(output.shape(), ", "), join(output.strides(), ", "));
  }
}

std::vector<fuse::Overlap> find_overlaps(const Program& program, List<Argument> inputs,
                                         List<Buffer> outputs) {
  std::vector<fuse::Overlap> overlaps;
  const auto first_output = static_cast<int>(inputs.size());
  for (const Meeting& meeting : find_meetings(inputs, outputs, *std::pmr::get_default_resource())) {
    const auto other = static_cast<int>(std::min(meeting.low, meeting.high));
    const auto output = static_cast<int>(std::max(meeting.low, meeting.high)) - first_output;
    const Buffer& buffer =
        other < first_output ? std::get<Buffer>(inputs[other]) : outputs[other - first_output];
    if (!may_overlap(buffer, outputs[output])) continue;
    if (other >= first_output) {
      fail("outputs '{}' and '{}' overlap", program.outputs[other - first_output].name,
           program.outputs[output].name);
    }
    overlaps.push_back({output, other, coincide(buffer, outputs[output])});
  }
  std::ranges::sort(overlaps, {},
                    [](const fuse::Overlap& each) { return std::pair(each.output, each.input); });
  return overlaps;
}

}  // namespace

std::vector<std::int64_t> bind_inputs(const Program& program, List<Argument> inputs,
                                      List<SymbolValue> given) {
  check_count("input", program.inputs, inputs.size());
  graph::SymbolBinder binder(program);
  for (const SymbolValue& symbol : given) binder.set(symbol.name, symbol.value);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const NamedValue& input = program.inputs[i];
    if (is_scalar(program, input)) {
      check_scalar(program, input, inputs[i]);
    } else {
      binder.match(input, checked_tensor(program, input, inputs[i]).shape());
    }
  }
  return binder.solve();
}

std::vector<TensorType> output_types(const Program& program, std::span<const std::int64_t> symbols) {
  std::vector<TensorType> types;
  for (const NamedValue& output : program.outputs) {
    const graph::Node& node = program[output.value];
    types.push_back({node.dtype, graph::concrete_shape(node.shape, symbols)});
  }
  return types;
}

fuse::Call describe_call(const Program& program, List<Argument> inputs, List<Buffer> outputs,
                         List<SymbolValue> given) {
  fuse::Call call{bind_inputs(program, inputs, given)};
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const auto* buffer = std::get_if<Buffer>(&inputs[i]);
    call.inputs.push_back(buffer ? checked_layout("input", program.inputs[i].name, *buffer) : fuse::Layout{});
  }

  check_count("output", program.outputs, outputs.size());
  const std::vector<TensorType> types = output_types(program, call.symbols);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    check_output(program.outputs[i].name, types[i], outputs[i]);
    call.outputs.push_back(checked_layout("output", program.outputs[i].name, outputs[i]));
  }
  call.overlaps = find_overlaps(program, inputs, outputs);
  return call;
}

std::string spell_call(const Program& program, const fuse::Call& call) {
  std::vector<std::string> facts;
  const fuse::Call usual = default_call(program, call.symbols);
  const auto compare = [&](const NamedValue& tensor, const fuse::Layout& layout, const fuse::Layout& dense) {
    if (layout.strides != dense.strides)
      facts.push_back(formatted("'{}' has the strides [{}]", tensor.name, join(layout.strides, ", ")));
    if (!layout.aligned)
      facts.push_back(formatted("'{}' is not aligned to {} bytes", tensor.name, kVectorBytes));
  };
  for (std::size_t i = 0; i < call.inputs.size(); ++i)
    compare(program.inputs[i], call.inputs[i], usual.inputs[i]);
  for (std::size_t i = 0; i < call.outputs.size(); ++i)
    compare(program.outputs[i], call.outputs[i], usual.outputs[i]);
  for (const fuse::Overlap& overlap : call.overlaps) {
    facts.push_back(formatted("'{}' overlaps '{}'", program.outputs[overlap.output].name,
                              program.inputs[overlap.input].name));
  }

  std::vector<std::string> sizes;
  sizes.reserve(call.symbols.size());
  for (std::size_t i = 0; i < call.symbols.size(); ++i)
    sizes.push_back(formatted("{} = {}", program.symbols[i], call.symbols[i]));
  return formatted("{}{}{}", sizes.empty() ? "its fixed sizes" : join(sizes, ", "),
                   facts.empty() ? "" : ", where ", join(facts, ", "));
}

void check_workspace(const Program& program, List<Argument> inputs, List<Buffer> outputs,
                     std::span<std::byte> workspace, std::size_t needed) {
  if (workspace.size() < needed)
    fail("the workspace has {} bytes, and the call needs {}", workspace.size(), needed);
  if (needed == 0) return;
  if (workspace.data() == nullptr) fail("the workspace has a null pointer");
  if (reinterpret_cast<std::uintptr_t>(workspace.data()) % backend::kAlignment != 0)
    fail("the address of the workspace must be a multiple of {}", backend::kAlignment);

  const Buffer used(workspace.data(), DType::U8, {static_cast<std::int64_t>(needed)});
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const auto* buffer = std::get_if<Buffer>(&inputs[i]);
    if (buffer != nullptr && may_overlap(used, *buffer))
      fail("the workspace overlaps input '{}'", program.inputs[i].name);
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (may_overlap(used, outputs[i])) fail("the workspace overlaps output '{}'", program.outputs[i].name);
  }
}

graph::Literal scalar_value(const Argument& number, DType dtype, const std::string& name) {
  if (const auto* real = std::get_if<double>(&number)) return graph::Literal::of_real(dtype, *real);
  const auto* truth = std::get_if<bool>(&number);
  const std::int64_t integer = truth ? *truth : std::get<std::int64_t>(number);
  const graph::Literal value = graph::Literal::of_integer(dtype, integer);
  if (!graph::is_float(dtype) && value.integer() != integer) {
    fail("input '{}' is a scalar of {}, which cannot hold {}", name, name_of(dtype), integer);
  }
  return value;
}

fuse::Call default_call(const Program& program, std::vector<std::int64_t> symbols) {
  fuse::Call call{std::move(symbols)};
  const auto contiguous = [&](const NamedValue& tensor) {
    return fuse::Layout{contiguous_strides(graph::concrete_shape(program[tensor.value].shape, call.symbols))};
  };
  for (const NamedValue& input : program.inputs) call.inputs.push_back(contiguous(input));
  for (const NamedValue& output : program.outputs) call.outputs.push_back(contiguous(output));
  return call;
}

}  // namespace surefuse::runtime
