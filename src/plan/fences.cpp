#include <set>

#include "plan/passes.h"

namespace surefuse::plan {

using graph::ValueId;

Rewritten remove_fences(const Rewritten& source) {
  Rewriter out(source);
  const auto before = [&](ValueId a, ValueId b) {
    return std::pair(out[a].key(), out.accuracy(a)) < std::pair(out[b].key(), out.accuracy(b));
  };
  std::set<ValueId, decltype(before)> shared(before);
  return out.run([&](ValueId, graph::Node node) {
    if (node.op == graph::Op::Fence) return node.operands[0];
    const ValueId added = out.add(std::move(node));
    return out[added].is_distinct() ? added : *shared.insert(added).first;
  });
}

}  // namespace surefuse::plan
