#include "plan/rewriter.h"

#include <algorithm>

#include "graph/binding.h"

namespace surefuse::plan {

using graph::ValueId;

std::vector<bool> live_or_fenced(const graph::Program& program) {
  std::vector<ValueId> fences;
  for (ValueId id = 0; id < std::ssize(program.nodes); ++id) {
    if (program[id].op == graph::Op::Fence) fences.push_back(id);
  }
  return graph::live_nodes(program, fences);
}

ValueId first_since_step(const graph::Program& program, ValueId id) {
  const auto later = std::ranges::upper_bound(program.steps, id, {}, &graph::OpaqueStep::position);
  return later == program.steps.begin() ? 0 : later[-1].position;
}

Rewriter::Rewriter(const Rewritten& source)
    : source_(source), wanted_(live_or_fenced(source.program)), replacements_(wanted_.size(), -1) {
  for (const graph::NamedValue& input : source.program.inputs) wanted_[input.value] = true;
  // A schedule may name any result of an operation, used or not.
  for (ValueId id = 0; id < std::ssize(wanted_); ++id) {
    const graph::Node& node = source.program[id];
    if (node.op == graph::Op::Result) wanted_[id] = wanted_[node.operands[0]];
  }
}

ValueId Rewriter::add(graph::Node node) { return add_for(current_, std::move(node)); }

ValueId Rewriter::add_for(ValueId old, graph::Node node) {
  result_.accuracies.push_back(node.op == source_.program[old].op ? source_.accuracies[old]
                                                                  : Accuracy::Portable);
  result_.program.nodes.push_back(std::move(node));
  result_.origins.push_back(source_.origins[old]);
  return std::ssize(result_.origins) - 1;
}

ValueId Rewriter::add(graph::Op op, DType dtype, graph::Shape shape, std::vector<ValueId> operands) {
  return add({.op = op, .dtype = dtype, .shape = std::move(shape), .operands = std::move(operands)});
}

ValueId Rewriter::constant(graph::Literal literal) {
  return add({.op = graph::Op::Constant, .dtype = literal.dtype, .literal = literal});
}

Rewritten Rewriter::finish() {
  starts_.push_back(std::ssize(result_.origins));
  const auto remapped = [&](const std::vector<graph::NamedValue>& values) {
    std::vector<graph::NamedValue> kept;
    for (const auto& [name, value] : values) {
      if (wanted_[value]) kept.push_back({name, replacements_[value]});
    }
    return kept;
  };
  const graph::Program& old = source_.program;
  graph::Program& program = result_.program;
  program.source_name = old.source_name;
  program.symbols = old.symbols;
  program.inputs = remapped(old.inputs);
  program.outputs = remapped(old.outputs);
  program.names = remapped(old.names);
  program.schedule = old.schedule;
  program.steps = old.steps;
  for (graph::OpaqueStep& step : program.steps) {
    step.position = starts_[step.position];
    for (auto* values : {&step.operands, &step.overwritten, &step.results}) {
      for (ValueId& value : *values) value = replacements_[value];
    }
  }
  return std::move(result_);
}

}  // namespace surefuse::plan
