// Reduces a stack without making it: `sum(w * stack([a, b, c]), 0)` becomes elementwise work on a, b and c.
#include <algorithm>
#include <map>
#include <set>

#include "graph/extreme.h"
#include "plan/passes.h"
#include "plan/views.h"

namespace surefuse::plan {
namespace {

using graph::Node;
using graph::Op;
using graph::Program;
using graph::ValueId;

// What lies between a stack and its reduction is copied for each part, so the search is short.
constexpr std::size_t kMostVisited = 16;

bool folds_few_terms(const Program& program, const Node& node) {
  if (!graph::is_reduction(node.op) || graph::is_scan(node.op) || !graph::has_combiner(node.op) ||
      node.axes.size() != 1)
    return false;
  const std::int64_t length = program[node.operands[0]].shape[node.axes[0]].constant().value_or(0);
  return length > 1 && length <= kLongestAlwaysFixed;
}

/// The stacks that only one reduction uses, and the elementwise nodes between them and it.
class StackedTerms {
 public:
  StackedTerms(Rewriter& out, const Program& source, const std::vector<int>& uses, ValueId reduction)
      : out_(out),
        source_(source),
        uses_(uses),
        operand_(source[reduction].operands[0]),
        axis_(source[reduction].axes[0]),
        earliest_(first_since_step(source, reduction)) {
    collect(operand_, source[reduction]);
  }

  bool empty() const { return members_.empty(); }

  /// The reduction's operand at one position of its axis, which keeps an extent of 1.
  ValueId term(std::int64_t position) {
    std::map<ValueId, ValueId> parts;
    for (const ValueId member : members_) {
      Node node = source_[member];
      if (node.op == Op::Cat) {
        parts[member] = out_.replacement(node.operands[position]);
        continue;
      }
      for (ValueId& operand : node.operands)
        operand = parts.contains(operand) ? parts[operand] : sliced(out_.replacement(operand), position);
      node.shape[axis_] = 1;
      parts[member] = out_.add_for(member, std::move(node));
    }
    return parts.at(operand_);
  }

 private:
  /// Returns whether the value is a member.
  bool collect(ValueId value, const Node& user) {
    const Node& node = source_[value];
    if (value < earliest_ || node.shape != source_[operand_].shape ||
        uses_[value] != std::ranges::count(user.operands, value) || visited_.size() == kMostVisited ||
        !visited_.insert(value).second)
      return false;
    bool is_member = is_stack(node);
    if (graph::is_elementwise(node.op) && !node.is_distinct()) {
      for (const ValueId operand : node.operands) is_member = collect(operand, node) || is_member;
    }
    if (is_member) members_.push_back(value);
    return is_member;
  }

  bool is_stack(const Node& node) const {
    return node.op == Op::Cat && node.axes[0] == axis_ &&
           std::ranges::all_of(node.operands, [&](ValueId part) { return source_[part].shape[axis_] == 1; });
  }

  ValueId sliced(ValueId value, std::int64_t position) const {
    const int after = static_cast<int>(source_[operand_].shape.size()) - 1 - axis_;
    const graph::Shape& shape = out_[value].shape;
    const bool is_broadcast = std::ssize(shape) <= after || shape.end()[-after - 1] == 1;
    return is_broadcast ? value : Views(out_).picked(value, after, position);
  }

  Rewriter& out_;
  const Program& source_;
  const std::vector<int>& uses_;
  ValueId operand_;
  int axis_;
  ValueId earliest_;
  std::set<ValueId> visited_;
  std::vector<ValueId> members_;  // operands first
};

/// In the order that the reduction would have, so that no bit changes.
ValueId fold(Rewriter& out, const Node& reduction, const std::vector<ValueId>& terms,
             std::size_t lane_count) {
  const graph::Shape shape = out[terms.front()].shape;
  const Op combiner = graph::combiner_of(reduction.op);
  const auto merge = [&](ValueId a, ValueId b) { return out.add(combiner, reduction.dtype, shape, {a, b}); };
  std::vector<ValueId> lanes;
  for (std::size_t i = 0; i < terms.size(); ++i) {
    const ValueId term = out[terms[i]].dtype == reduction.dtype
                             ? terms[i]
                             : out.add(Op::Cast, reduction.dtype, shape, {terms[i]});
    if (i < lane_count) {
      lanes.push_back(term);
    } else {
      lanes[i % lane_count] = merge(lanes[i % lane_count], term);
    }
  }
  const ValueId total = fold_by_halves(std::move(lanes), merge);
  // Lanes start from the identity, so a sum is never -0.
  return Views(out).reshaped(merge(total, out.constant(graph::identity_of(reduction.op, reduction.dtype))),
                             reduction.shape);
}

}  // namespace

Rewritten reduce_stacks(const Rewritten& source, std::span<const std::int64_t> symbols, const Target& target,
                        const MathOptions& math) {
  const std::vector<int> uses = count_uses(source.program);
  Rewriter out(source);
  return out.run([&](ValueId id, Node node) {
    if (!folds_few_terms(source.program, source.program[id])) return out.add(std::move(node));
    StackedTerms stacked(out, source.program, uses, id);
    if (stacked.empty()) return out.add(std::move(node));
    const Row row = row_of(source.program, source.program[id], symbols);
    std::vector<ValueId> terms(row.length);
    for (std::int64_t position = 0; position < row.length; ++position)
      terms[position] = stacked.term(position);
    return fold(out, node, terms, row_order(row, target, math).lanes);
  });
}

}  // namespace surefuse::plan
