#include <algorithm>

#include "plan/passes.h"

namespace surefuse::plan {
namespace {

using graph::Node;
using graph::Op;
using graph::Program;
using graph::ValueId;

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
      case Op::Log1p:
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
         node.op == Op::ArgMax || node.op == Op::ArgMin || node.op == Op::Sort;
}

/// Whether a small relative error in an operand gives no larger one in the result.
bool keeps_relative_error(const Node& node, bool never_negative) {
  if (node.op == Op::Add || node.op == Op::Sum || node.op == Op::Fma || node.op == Op::Log1p)
    return never_negative;
  return node.op == Op::Mul || node.op == Op::Div || node.op == Op::Neg || node.op == Op::Where ||
         only_moves(node.op);
}

bool only_moves_or_casts(const Node& node) { return only_moves(node.op) || node.op == Op::Cast; }

/// For each node, whether it is an input, a constant or a fenced value, but for views and casts.
std::vector<bool> find_given(const Program& program) {
  std::vector<bool> given(program.nodes.size());
  for (ValueId id = 0; id < std::ssize(given); ++id) {
    const Node& node = program[id];
    const auto is_given = [&](ValueId x) { return given[x] || !graph::is_float(program[x].dtype); };
    given[id] = graph::is_source(node.op) || node.op == Op::Fence ||
                (only_moves_or_casts(node) && std::ranges::all_of(node.operands, is_given));
  }
  return given;
}

/// What a value's users ask of it, as far as the next fence.
struct Demand {
  bool is_result = false;  // an output or a fence takes it, but for views and casts
  bool feeds_a_step = false;
  bool only_feeds_16_bits = true;

  void add(const Demand& other) {
    is_result = is_result || other.is_result;
    feeds_a_step = feeds_a_step || other.feeds_a_step;
    only_feeds_16_bits = only_feeds_16_bits && other.only_feeds_16_bits;
  }
};

constexpr Demand kOfResult{.is_result = true, .only_feeds_16_bits = false};

Demand demand_on_operands(const Node& node, const Demand& own, bool never_negative) {
  if (node.op == Op::Fence) return kOfResult;
  const bool narrows = node.op == Op::Cast && size_of(node.dtype) == 2 && graph::is_float(node.dtype);
  return {.is_result = own.is_result && only_moves_or_casts(node),
          .feeds_a_step = own.feeds_a_step || is_discontinuous(node),
          .only_feeds_16_bits =
              narrows || (own.only_feeds_16_bits && keeps_relative_error(node, never_negative))};
}

std::vector<Demand> find_demands(const Program& program, const std::vector<bool>& never_negative) {
  const std::vector<bool> live = live_or_fenced(program);
  std::vector<Demand> demands(program.nodes.size());
  for (const graph::NamedValue& output : program.outputs) demands[output.value] = kOfResult;
  for (ValueId id = std::ssize(demands) - 1; id >= 0; --id) {
    if (!live[id]) continue;
    const Demand asked = demand_on_operands(program[id], demands[id], never_negative[id]);
    for (const ValueId operand : program[id].operands) demands[operand].add(asked);
  }
  return demands;
}

}  // namespace

std::vector<Accuracy> choose_accuracies(const Program& program) {
  const std::vector<bool> never_negative = find_never_negative(program);
  const std::vector<bool> given = find_given(program);
  const std::vector<Demand> demands = find_demands(program, never_negative);

  std::vector<Accuracy> accuracies(program.nodes.size(), Accuracy::Portable);
  for (ValueId id = 0; id < std::ssize(accuracies); ++id) {
    const Node& node = program[id];
    const Demand& demand = demands[id];
    if (!graph::is_float(node.dtype)) continue;
    if (node.op == Op::Div || node.op == Op::Sqrt) {
      const bool stands_alone =
          demand.is_result && std::ranges::all_of(node.operands, [&](ValueId x) { return given[x]; });
      // Once a row, as in a mean, the exact operation costs nothing.
      const Op source = program[node.operands[0]].op;
      const bool once_a_row = graph::is_reduction(source) || source == Op::Result;
      if (node.dtype != DType::F32 || demand.feeds_a_step || stands_alone || once_a_row) continue;
    } else if (node.op == Op::Logcumsumexp && node.dtype == DType::F32) {
      accuracies[id] = Accuracy::Full;
      continue;
    } else if (!graph::is_elementary(node.op)) {
      continue;
    }
    accuracies[id] =
        node.dtype == DType::F32 && demand.only_feeds_16_bits ? Accuracy::Coarse : Accuracy::Full;
  }
  relax_beside_one(program, never_negative, accuracies);
  return accuracies;
}

}  // namespace surefuse::plan
