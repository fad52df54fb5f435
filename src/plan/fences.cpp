#include <set>

#include "plan/passes.h"

namespace surefuse::plan {

using graph::ValueId;

namespace {

std::set<ValueId> find_overwritten(const graph::Program& program) {
  std::set<ValueId> found;
  for (const graph::OpaqueStep& step : program.steps)
    found.insert(step.overwritten.begin(), step.overwritten.end());
  for (const graph::Node& node : program.nodes) {
    if (node.op == graph::Op::Scatter) found.insert(node.operands[0]);
  }
  return found;
}

}  // namespace

Rewritten remove_fences(const Rewritten& source) {
  Rewriter out(source);
  const auto before = [&](ValueId a, ValueId b) {
    return std::pair(out[a].key(), out.accuracy(a)) < std::pair(out[b].key(), out.accuracy(b));
  };
  std::set<ValueId, decltype(before)> shared(before);
  const std::set<ValueId> overwritten = find_overwritten(source.program);
  return out.run([&](ValueId id, graph::Node node) {
    if (node.op == graph::Op::Fence) {
      if (!overwritten.contains(source.program[id].operands[0])) return node.operands[0];
      node.op = graph::Op::Copy;  // it may outlive its operand
    }
    const ValueId added = out.add(std::move(node));
    return out[added].is_distinct() ? added : *shared.insert(added).first;
  });
}

}  // namespace surefuse::plan
