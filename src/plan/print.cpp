// A plan as text.

#include <array>

#include "graph/binding.h"
#include "plan/plan.h"
#include "support/format.h"

namespace surefuse::plan {
namespace {

using graph::Node;
using graph::Op;
using graph::ValueId;

std::string spell_operand(const graph::Program& program, ValueId value) {
  const Node& node = program[value];
  return node.op == Op::Constant ? to_string(node.literal) : formatted("%{}", value);
}

std::string spell_attributes(const Plan& plan, ValueId value) {
  const Node& node = plan.program[value];
  const auto size = [&](const graph::Expr& expr) { return graph::spell(plan.program, expr); };
  std::string text;
  if (!node.axes.empty()) text += formatted(" axes=[{}]", join(node.axes, ", "));
  if (!node.sizes.empty()) text += formatted(" sizes=[{}]", join(node.sizes, ", ", size));
  if (!node.steps.empty()) text += formatted(" steps=[{}]", join(node.steps, ", "));
  return text + to_string(plan.accuracies[value]) + to_string(plan.orders[value]);
}

}  // namespace

std::string to_string(const graph::Literal& literal) {
  if (!graph::is_float(literal.dtype)) return formatted("{}", literal.integer());
  return literal.dtype == DType::F64 ? formatted("{:#}", literal.real())
                                     : formatted("{:#}", static_cast<float>(literal.real()));
}

std::string to_string(Accuracy accuracy) {
  constexpr std::array kNames{"", " full", " coarse", " flushing", " coarse_beside_one"};
  return kNames[static_cast<int>(accuracy)];
}

std::string to_string(const Order& order) {
  std::string text;
  for (const auto& [name, value] :
       {std::pair{"lanes", order.lanes}, {"chunk", order.chunk}, {"segment", order.segment}}) {
    if (value != 0) text += formatted(" {}={}", name, value);
  }
  return text;
}

std::string to_string(const Plan& plan) {
  const graph::Program& program = plan.program;
  std::vector<std::string> comments(program.nodes.size());
  for (const auto& [name, value] : program.names)
    comments[value] += (comments[value].empty() ? "  # " : ", ") + name;
  std::string text;
  for (ValueId value = 0; value < std::ssize(comments); ++value) {
    const Node& node = program[value];
    if (node.op == Op::Constant && comments[value].empty()) continue;
    const std::string operands =
        join(node.operands, ", ", [&](ValueId each) { return spell_operand(program, each); });
    text += formatted(
        "%{}: {} = {}{}{}{}\n", value, graph::spell_type(program, value),
        node.op == Op::Constant ? to_string(node.literal) : std::string(graph::name_of(node.op)),
        operands.empty() ? "" : formatted(" ({})", operands), spell_attributes(plan, value), comments[value]);
  }
  return text + formatted("output {}\n", join(program.outputs, ", ", [&](const graph::NamedValue& output) {
                            return spell_operand(program, output.value);
                          }));
}

}  // namespace surefuse::plan
