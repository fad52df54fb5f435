#include "graph/fault.h"
#include "reference/operations.h"
#include "reference/parallel.h"
#include "reference/rule.h"
#include "support/error.h"

namespace surefuse::reference {
namespace {

using graph::Op;

template <class Compute>
Cells map(const Step& step, const Compute& compute) {
  Cells result(step.node.dtype, step.shape);
  in_parallel(result.size(), 1, [&](std::int64_t begin, std::int64_t end) {
    std::vector<Walk> walks = broadcast_walks(step.operands, step.shape, begin);
    Operands operands;
    for (std::int64_t position = begin; position < end; ++position) {
      for (std::size_t i = 0; i < walks.size(); ++i) operands[i] = step.operands[i].at(walks[i].next());
      result.set(position, compute(operands));
    }
  });
  return result;
}

Cell choose(const Operands& operands) {
  const bool ideally = operands[0].ideal != 0;
  Cell chosen = operands[ideally ? 1 : 2];
  if (!operands[0].is_certain()) chosen.include(operands[ideally ? 2 : 1]);
  return chosen;
}

Cells require(const Step& step) {
  const Cells& conditions = step.operands[0];
  Cells result = map(step, [](const Operands& operands) { return operands[1]; });
  for (std::int64_t i = 0; i < conditions.size() && result.size() > 0; ++i) {
    if (conditions.at(i).ideal == 0)
      fail("{}", name_of(static_cast<graph::Fault>(step.node.axes[0])).message);
  }
  return result;
}

/// `x != x` is how a program asks for NaNs, and does not depend on which number `x` is.
Cell compare_with_itself(const Rule& rule, const Coding& coding, const Cell& cell) {
  const auto compare = [&](Key key) { return rule.apply({coding.exactly(key), coding.exactly(key)}); };
  Cell result = compare(cell.ideal);
  if (cell.nan) result.include(compare(coding.nan()));
  if (cell.has_number()) result.include(compare(cell.low));
  return result;
}

}  // namespace

Cells evaluate_elementwise(const Step& step) {
  const graph::Node& node = step.node;
  const Coding& coding = step.operands[0].coding();
  if (node.op == Op::Copy || node.op == Op::Fence) return step.operands[0];
  if (node.op == Op::Require) return require(step);
  if (node.op == Op::Where) return map(step, choose);

  const auto rule =
      make_rule(node.op, node.operands.size(), coding.dtype(), node.dtype, step.latitude.rounding);
  if (graph::is_comparison(node.op) && node.operands[0] == node.operands[1]) {
    return map(step,
               [&](const Operands& operands) { return compare_with_itself(*rule, coding, operands[0]); });
  }
  return map(step, [&](const Operands& operands) { return rule->apply(operands); });
}

}  // namespace surefuse::reference
