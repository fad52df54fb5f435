#include "graph/attention.h"
#include "graph/binding.h"
#include "reference/contraction.h"
#include "reference/operations.h"
#include "reference/reference.h"
#include "support/error.h"

namespace surefuse::reference {
namespace {

using graph::Op;
using graph::ValueId;

Cells evaluate_source(const Step& step) {
  Cells result(step.node.dtype, step.shape);
  const Coding& coding = result.coding();
  if (step.node.op == Op::Iota) {
    for (std::int64_t i = 0; i < result.size(); ++i) result.set(i, coding.exactly(i));
  } else {
    result.set(
        0, coding.exactly(step.node.op == Op::Extent ? step.sizes[0] : coding.key(step.node.literal.bits)));
  }
  return result;
}

std::vector<Cells> evaluate_step(const Step& step) {
  const Op op = step.node.op;
  if (graph::is_source(op)) return {evaluate_source(step)};
  if (graph::is_elementwise(op)) return {evaluate_elementwise(step)};
  if (graph::is_view(op)) return {evaluate_view(step)};
  if (op == Op::Scatter) return {evaluate_scatter(step)};
  if (op == Op::ScatterAlong) return {evaluate_scatter_along(step)};
  return op == Op::Sort ? evaluate_sort(step) : evaluate_reduction(step);
}

using Contractions = std::vector<std::optional<Contraction>>;

/// A contraction reads the operands of its product.
const std::vector<ValueId>& operands_of(const graph::Program& program, const Contractions& contractions,
                                        std::size_t id) {
  const std::optional<Contraction>& contraction = contractions[id];
  return program.nodes[contraction ? contraction->product : id].operands;
}

/// For each value, the last node that needs it; past the end for an output.
std::vector<std::size_t> find_last_uses(const graph::Program& program, const std::vector<bool>& live,
                                        const Contractions& contractions) {
  std::vector<std::size_t> last_uses(program.nodes.size());
  for (std::size_t id = 0; id < program.nodes.size(); ++id) {
    if (!live[id]) continue;
    for (const ValueId operand : operands_of(program, contractions, id)) last_uses[operand] = id;
  }
  for (const graph::NamedValue& output : program.outputs) last_uses[output.value] = program.nodes.size();
  return last_uses;
}

std::vector<Cells> evaluate_program(const graph::Program& program, std::span<const std::int64_t> symbols,
                                    const std::vector<Cells>& inputs, const std::vector<Latitude>& latitude,
                                    Wanted wanted) {
  std::vector<bool> live = graph::live_nodes(program);
  const Contractions contractions = find_contractions(program, symbols, live);
  for (const std::optional<Contraction>& contraction : contractions) {
    if (!contraction) continue;
    live[contraction->product] = false;
    for (const ValueId cast : contraction->casts) live[cast] = false;
  }
  const std::vector<std::size_t> last_uses = find_last_uses(program, live, contractions);
  std::vector<const Cells*> given(program.nodes.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) given[program.inputs[i].value] = &inputs[i];

  std::vector<std::vector<Cells>> values(program.nodes.size());
  const auto step_of = [&](std::size_t id, std::span<const ValueId> operands = {}) {
    const graph::Node& node = program.nodes[id];
    Step step{node,
              graph::concrete_shape(node.shape, symbols),
              graph::concrete_shape(node.sizes, symbols),
              {},
              latitude[id]};
    for (const ValueId operand : operands) step.operands.push_back(values[operand][0]);
    return step;
  };
  for (std::size_t id = 0; id < values.size(); ++id) {
    if (!live[id]) continue;
    const graph::Node& node = program.nodes[id];
    const std::vector<ValueId>& operands = operands_of(program, contractions, id);
    if (given[id] != nullptr) {
      values[id] = {*given[id]};
    } else if (node.op == Op::Result) {
      values[id] = {values[node.operands[0]][node.axes[0]]};
    } else if (const std::optional<Contraction>& contraction = contractions[id]) {
      std::vector<Step> casts;
      casts.reserve(contraction->casts.size());
      for (const ValueId cast : contraction->casts) casts.push_back(step_of(cast));
      values[id] = {
          evaluate_contraction(step_of(contraction->product, operands), casts, step_of(id), wanted)};
    } else if (node.op == Op::Matmul) {
      values[id] = {evaluate_matmul(step_of(id, operands), wanted)};
    } else if (node.op == Op::Attention) {
      const graph::Program composed = graph::compose_attention(program, node);
      values[id] = evaluate_program(composed, symbols, step_of(id, operands).operands,
                                    find_attention_latitude(composed, symbols, latitude[id]), wanted);
    } else {
      values[id] = evaluate_step(step_of(id, operands));
    }
    for (const ValueId operand : operands) {
      if (last_uses[operand] == id) values[operand].clear();
    }
  }
  std::vector<Cells> outputs;
  outputs.reserve(program.outputs.size());
  for (const graph::NamedValue& output : program.outputs) outputs.push_back(values[output.value][0]);
  return outputs;
}

}  // namespace

void check_tensors(const graph::Program& program, std::span<const std::int64_t> symbols,
                   const std::vector<graph::NamedValue>& declared, std::span<const HostTensor> tensors) {
  if (tensors.size() != declared.size())
    fail("expected {} tensors, but got {}", declared.size(), tensors.size());
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const graph::Node& node = program[declared[i].value];
    const Extents shape = graph::concrete_shape(node.shape, symbols);
    if (tensors[i].dtype != node.dtype || tensors[i].shape != shape) {
      fail("'{}' must be {}, but is {}", declared[i].name, spell_type(node.dtype, shape),
           spell_type(tensors[i].dtype, tensors[i].shape));
    }
  }
}

std::vector<Cells> evaluate_cells(const graph::Program& program, std::span<const std::int64_t> symbols,
                                  std::span<const HostTensor> inputs, const std::vector<Latitude>& latitude,
                                  Wanted wanted) {
  check_tensors(program, symbols, program.inputs, inputs);
  return evaluate_program(program, symbols, std::vector<Cells>(inputs.begin(), inputs.end()), latitude,
                          wanted);
}

std::vector<HostTensor> evaluate(const graph::Program& program, std::span<const std::int64_t> symbols,
                                 std::span<const HostTensor> inputs) {
  std::vector<HostTensor> outputs;
  for (const Cells& cells :
       evaluate_cells(program, symbols, inputs, find_latitude(program, {}, {}), Wanted::Ideal)) {
    outputs.push_back(cells.ideal());
  }
  return outputs;
}

std::vector<HostTensor> poisoned_outputs(const graph::Program& program,
                                         std::span<const std::int64_t> symbols) {
  std::vector<HostTensor> outputs;
  for (const graph::NamedValue& output : program.outputs) {
    const graph::Node& node = program[output.value];
    outputs.push_back(HostTensor::poisoned(node.dtype, graph::concrete_shape(node.shape, symbols)));
  }
  return outputs;
}

}  // namespace surefuse::reference
