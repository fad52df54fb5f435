#include <limits>
#include <map>

#include "plan/passes.h"
#include "plan/plan.h"

namespace surefuse::plan {
namespace {

using graph::Node;
using graph::Op;
using graph::ValueId;

// A shorter row leaves a thread too few elements to repay the exponentials that merge running maxima.
constexpr std::int64_t kLongestRowInTwoPasses = 4096;

/// From each maximum to the sum of exponentials that can be taken along with it.
std::map<ValueId, ValueId> find_pairs(const graph::Program& program, std::span<const std::int64_t> symbols) {
  const std::vector<int> uses = count_uses(program);
  std::map<ValueId, ValueId> pairs;
  for (ValueId id = 0; id < std::ssize(uses); ++id) {
    const Node& sum = program[id];
    if (sum.op != Op::Sum || sum.dtype != DType::F32 || uses[id] == 0) continue;
    const Node& terms = program[sum.operands[0]];
    if (terms.op != Op::Exp || program[terms.operands[0]].op != Op::Sub) continue;
    const std::vector<ValueId>& difference = program[terms.operands[0]].operands;
    const Node& peak = program[difference[1]];
    const bool is_own_peak =
        peak.op == Op::Max && peak.operands[0] == difference[0] && peak.axes == sum.axes &&
        (peak.shape.size() == terms.shape.size() || peak.axes.back() + 1 == std::ssize(peak.axes));
    // Terms that are used again would be computed twice, which only spares a pass over DRAM.
    const std::int64_t longest_in_two_passes =
        uses[sum.operands[0]] > 1 ? kLongestRow : kLongestRowInTwoPasses;
    if (is_own_peak && graph::evaluate(reduced_length(program, sum), symbols) > longest_in_two_passes)
      pairs.emplace(difference[1], id);
  }
  return pairs;
}

struct Results {
  ValueId peak = 0;
  ValueId total = 0;
};

/// Also puts back what the running maximum leaves out: a peak of -infinity, and NaN for any infinite peak.
Results add_sum_exp(Rewriter& out, Node peak, ValueId sum) {
  const graph::Shape shape = peak.shape;
  const auto apply = [&](Op op, std::vector<ValueId> operands) {
    return out.add(op, op == Op::Equal ? DType::Bool : DType::F32, shape, std::move(operands));
  };
  const auto number = [&](double value) { return out.constant(graph::Literal::of_real(DType::F32, value)); };
  peak.op = Op::SumExp;
  const ValueId both = out.add_for(sum, std::move(peak));
  const ValueId running = out.add({Op::Result, DType::F32, shape, {both}, {0}});
  const ValueId total = out.add({Op::Result, DType::F32, shape, {both}, {1}});
  const ValueId none_finite = apply(Op::Equal, {total, number(0)});
  const ValueId greatest =
      apply(Op::Where, {none_finite, number(-std::numeric_limits<double>::infinity()), running});
  return {greatest, apply(Op::Add, {total, apply(Op::Sub, {greatest, greatest})})};
}

}  // namespace

Rewritten keep_running_maxima(const Rewritten& source, std::span<const std::int64_t> symbols) {
  const std::map<ValueId, ValueId> pairs = find_pairs(source.program, symbols);
  std::map<ValueId, ValueId> totals;
  Rewriter out(source);
  return out.run([&](ValueId id, Node node) {
    if (const auto total = totals.find(id); total != totals.end())
      return out.add(Op::Reshape, node.dtype, node.shape, {total->second});
    const auto pair = pairs.find(id);
    if (pair == pairs.end()) return out.add(std::move(node));
    const Results results = add_sum_exp(out, std::move(node), pair->second);
    totals.emplace(pair->second, results.total);
    return results.peak;
  });
}

}  // namespace surefuse::plan
