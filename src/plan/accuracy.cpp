#include <algorithm>

#include "plan/passes.h"

namespace surefuse::plan {
namespace {

using graph::Node;
using graph::Op;
using graph::Program;
using graph::ValueId;

bool only_moves(Op op) { return op == Op::Copy || graph::is_view(op); }

/// For each node, whether its form shows that it is never below zero.
std::vector<bool> find_never_negative(const Program& program) {
  std::vector<bool> never_negative(program.nodes.size());
  for (ValueId id = 0; id < std::ssize(program.nodes); ++id) {
    const Node& node = program[id];
    const bool operands_are =
        std::all_of(node.operands.begin(), node.operands.end(), [&](ValueId x) { return never_negative[x]; });
    if (!graph::is_float(node.dtype)) continue;
    switch (node.op) {
      case Op::Constant: never_negative[id] = node.literal.real() >= 0; break;
      case Op::Abs:
      case Op::Exp:
      case Op::Exp2:
      case Op::Erfc: never_negative[id] = true; break;
      case Op::Add:
      case Op::Mul:
      case Op::Div:
      case Op::Fma:
      case Op::Sum: never_negative[id] = operands_are; break;
      default: never_negative[id] = only_moves(node.op) && operands_are;
    }
  }
  return never_negative;
}

/// Whether the node is a constant of 1 or more, plus something that is never negative.
bool is_one_and_more(const Program& program, const Node& node, const std::vector<bool>& never_negative) {
  const auto holds = [&](ValueId constant, ValueId rest) {
    return program[constant].op == Op::Constant && program[constant].literal.real() >= 1 &&
           never_negative[rest];
  };
  return node.op == Op::Add && graph::is_float(node.dtype) &&
         (holds(node.operands[0], node.operands[1]) || holds(node.operands[1], node.operands[0]));
}

/// The two halves of a sigmoid need no care for subnormals.
void relax_beside_one(const Program& program, const std::vector<bool>& never_negative,
                      std::vector<Accuracy>& accuracies) {
  const std::vector<int> uses = count_uses(program);
  const auto relax = [&](ValueId id) {
    if (accuracies[id] == Accuracy::Coarse) accuracies[id] = Accuracy::CoarseBesideOne;
    if (accuracies[id] == Accuracy::Full && program[id].op != Op::Div) accuracies[id] = Accuracy::Flushing;
  };
  for (ValueId id = 0; id < std::ssize(program.nodes); ++id) {
    const Node& node = program[id];
    if (node.op == Op::Div && is_one_and_more(program, program[node.operands[1]], never_negative)) relax(id);
    if (!is_one_and_more(program, node, never_negative)) continue;
    for (const ValueId term : node.operands) {
      if (uses[term] == 1 && (program[term].op == Op::Exp || program[term].op == Op::Exp2)) relax(term);
    }
  }
}

/// Whether the last bit of an operand can change the result by a whole step.
bool is_discontinuous(const Node& node) {
  const bool rounds =
      (node.op >= Op::Floor && node.op <= Op::Round) || (node.op == Op::Cast && !graph::is_float(node.dtype));
  return rounds || graph::is_comparison(node.op) || node.op == Op::Fmod || node.op == Op::Bitcast ||
         node.op == Op::ArgMax || node.op == Op::ArgMin;
}

/// Whether a small relative error in an operand gives no larger one in the result.
bool keeps_relative_error(const Node& node, bool never_negative) {
  if (node.op == Op::Add || node.op == Op::Sum || node.op == Op::Fma) return never_negative;
  return node.op == Op::Mul || node.op == Op::Div || node.op == Op::Neg || only_moves(node.op);
}

bool is_arithmetic(const Node& node) {
  return graph::is_float(node.dtype) && !graph::is_source(node.op) && !only_moves(node.op) &&
         node.op != Op::Cast;
}

}  // namespace

std::vector<Accuracy> choose_accuracies(const Program& program) {
  const std::vector<bool> never_negative = find_never_negative(program);
  const bool lone_operation = std::count_if(program.nodes.begin(), program.nodes.end(), is_arithmetic) == 1;

  std::vector<bool> feeds_a_step(program.nodes.size());
  std::vector<bool> only_feeds_16_bits(program.nodes.size(), true);
  for (const graph::NamedValue& output : program.outputs) only_feeds_16_bits[output.value] = false;

  std::vector<Accuracy> accuracies(program.nodes.size(), Accuracy::Portable);
  for (ValueId id = std::ssize(program.nodes) - 1; id >= 0; --id) {
    const Node& node = program[id];
    const bool narrows = node.op == Op::Cast && size_of(node.dtype) == 2 && graph::is_float(node.dtype);
    const bool tolerant =
        narrows || (only_feeds_16_bits[id] && keeps_relative_error(node, never_negative[id]));
    for (const ValueId operand : node.operands) {
      if (feeds_a_step[id] || is_discontinuous(node)) feeds_a_step[operand] = true;
      if (!tolerant) only_feeds_16_bits[operand] = false;
    }

    if (!graph::is_float(node.dtype)) continue;
    if (node.op == Op::Div || node.op == Op::Sqrt) {
      // Once a row, as in a mean, the exact operation costs nothing.
      const Op source = program[node.operands[0]].op;
      const bool once_a_row = graph::is_reduction(source) || source == Op::Result;
      if (node.dtype != DType::F32 || feeds_a_step[id] || lone_operation || once_a_row) continue;
    } else if (!graph::is_elementary(node.op)) {
      continue;
    }
    accuracies[id] = node.dtype == DType::F32 && only_feeds_16_bits[id] ? Accuracy::Coarse : Accuracy::Full;
  }
  relax_beside_one(program, never_negative, accuracies);
  return accuracies;
}

}  // namespace surefuse::plan
