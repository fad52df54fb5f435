#include "check/spec.h"

#include "reference/reference.h"

namespace surefuse::check {

std::vector<std::string> Spec::symbol_names() const {
  std::vector<std::string> names;
  names.reserve(symbols.size());
  for (const auto& [known, value] : symbols) names.push_back(known);
  return names;
}

std::optional<std::int64_t> Spec::symbol(std::string_view symbol_name) const {
  for (const auto& [known, value] : symbols) {
    if (known == symbol_name) return value;
  }
  return std::nullopt;
}

Spec spec_of(const graph::Program& program, std::span<const std::int64_t> symbols,
             std::vector<std::optional<reference::HostTensor>> given, std::uint64_t seed) {
  Spec spec{.name = program.source_name, .seed = seed};
  for (std::size_t i = 0; i < symbols.size(); ++i) spec.symbols.emplace_back(program.symbols[i], symbols[i]);

  given.resize(program.inputs.size());
  for (std::size_t i = 0; i < given.size(); ++i) {
    const bool is_scalar = program[program.inputs[i].value].op == graph::Op::Scalar;
    spec.inputs.push_back({program.inputs[i].name, {}, is_scalar, !given[i]});
  }
  reference::RandomOptions random = kRandomInputs;
  random.seed = seed;
  Tensors inputs = reference::random_inputs(program, symbols, random, std::move(given));
  for (std::size_t i = 0; i < inputs.size(); ++i) spec.inputs[i].values = std::move(inputs[i]);

  std::vector<bool> varies(program.nodes.size());
  for (const graph::NamedValue& input : program.inputs) varies[input.value] = true;
  for (std::size_t id = 0; id < varies.size(); ++id) {
    for (const graph::ValueId operand : program.nodes[id].operands)
      varies[id] = varies[id] || varies[operand];
  }
  Tensors outputs = reference::poisoned_outputs(program, symbols);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    spec.outputs.push_back({.name = program.outputs[i].name,
                            .values = std::move(outputs[i]),
                            .is_constant = !varies[program.outputs[i].value]});
  }
  spec.evaluate = [program, sizes = std::vector(symbols.begin(), symbols.end())](const Tensors& values) {
    return reference::evaluate(program, sizes, values);
  };
  return spec;
}

}  // namespace surefuse::check
