#include "plan/plan.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "graph/binding.h"
#include "plan/passes.h"

namespace surefuse::plan {
namespace {

using graph::Node;
using graph::Op;
using graph::ValueId;

/// A kernel that is not cut into pieces takes a pointer to every operand, so a very wide one becomes a tree.
Node narrowed(Rewriter& out, Node cat) {
  constexpr std::size_t kWidest = 128;
  while (cat.operands.size() > kWidest) {
    const std::vector<ValueId> operands = std::exchange(cat.operands, {});
    const int axis = cat.axes[0];
    for (std::size_t first = 0; first < operands.size(); first += kWidest) {
      Node part{Op::Cat, cat.dtype, cat.shape, {}, {axis}};
      part.operands.assign(operands.begin() + first,
                           operands.begin() + std::min(first + kWidest, operands.size()));
      part.shape[axis] = 0;
      for (const ValueId operand : part.operands)
        part.shape[axis] = part.shape[axis] + out[operand].shape[axis];
      cat.operands.push_back(out.add(std::move(part)));
    }
  }
  return cat;
}

/// Also drops the nodes that earlier passes left unused.
Rewritten narrow_concatenations(const Rewritten& source) {
  Rewriter out(source);
  return out.run([&](ValueId, Node node) {
    return out.add(node.op == Op::Cat ? narrowed(out, std::move(node)) : std::move(node));
  });
}

bool order_changes_bits(const Node& node) {
  return graph::is_float(node.dtype) &&
         (node.op == Op::Sum || node.op == Op::Prod || node.op == Op::Welford || node.op == Op::SumExp);
}

Order choose_order(const Plan& plan, ValueId id, std::span<const std::int64_t> symbols, const Target& target,
                   const MathOptions& math) {
  const Node& node = plan.program[id];
  if (graph::is_scan(node.op)) return scan_order(node, target, math);
  if (!order_changes_bits(node) || (!math.portable && plan.directions[id] != Direction::AlongRows)) return {};
  const Row row = row_of(plan.program, node, symbols);
  if (plan.directions[id] == Direction::DownColumns)
    return column_order(row.length, graph::evaluate(graph::product(node.shape), symbols));
  return row_order(row, target, math);
}

}  // namespace

Row row_of(const graph::Program& program, const Node& reduction, std::span<const std::int64_t> symbols) {
  const std::int64_t length = graph::evaluate(reduced_length(program, reduction), symbols);
  const bool is_ragged = reduction.axes.size() == 1 && length % kWidestVector != 0;
  return {length, is_ragged, reduction.op, program[reduction.operands[0]].dtype};
}

DType accumulator_dtype(const Node& reduction) {
  // Each total of a scan builds on the one before, so in f32 it would drift.
  const bool rounds =
      graph::is_float(reduction.dtype) && reduction.op != Op::Cummax && reduction.op != Op::Cummin;
  return graph::is_scan(reduction.op) && rounds ? DType::F64 : reduction.dtype;
}

graph::Expr reduced_length(const graph::Program& program, const Node& reduction) {
  graph::Expr length = 1;
  for (const int axis : reduction.axes) length = length * program[reduction.operands[0]].shape[axis];
  return length;
}

Plan make_plan(const graph::Program& program, std::span<const std::int64_t> symbols,
               std::span<const int> fastest_axes, const Target& target, const MathOptions& math,
               const Options& options) {
  Rewritten current{program, std::vector<ValueId>(program.nodes.size()),
                    std::vector(program.nodes.size(), Accuracy::Portable)};
  std::iota(current.origins.begin(), current.origins.end(), 0);

  const auto has = [&](Op op) { return std::ranges::count(current.program.nodes, op, &Node::op) > 0; };
  if (has(Op::Attention)) current = decompose_attention(current, symbols, target, math, options.uses_tiles);
  if (has(Op::Matmul)) current = decompose_products(current, symbols, target, math, options.uses_tiles);
  // These two come before anything that looks at sizes.
  if (math.fma) current = fuse_multiply_adds(current);
  if (!math.portable) current.accuracies = choose_accuracies(current.program);
  const bool restructures = options.restructures_reductions;
  // A CPU's cache makes a second pass over a row cheaper than the running maximum's extra arithmetic.
  if (restructures && target.is_gpu() && !math.portable) current = keep_running_maxima(current, symbols);
  current = choose_algorithms(current, symbols, fastest_axes, restructures);
  if (has(Op::ScatterAlong)) current = decompose_scatters(current, symbols, target, math);
  if (has(Op::Sort)) current = decompose_sorts(current, symbols, target, math);
  // A core scans as fast as it reads.
  if (restructures && !is_tuned_for_cpu(target, math))
    current = segment_scans(current, symbols, target, math);
  current = remove_fences(current);
  if (restructures) current = select_rows_first(std::move(current), symbols);
  if (restructures && has(Op::Cat)) current = reduce_stacks(current, symbols, target, math);
  if (has(Op::Attention)) current = arrange_attention(current, symbols, target);
  if (has(Op::Matmul)) current = arrange_products(current, symbols, target, math);
  current = narrow_concatenations(current);

  Plan plan{std::move(current.program), std::move(current.origins), std::move(current.accuracies)};
  plan.is_for_cpu = is_tuned_for_cpu(target, math);
  plan.directions = find_directions(plan.program, symbols, fastest_axes);
  for (ValueId id = 0; id < std::ssize(plan.directions); ++id)
    plan.orders.push_back(choose_order(plan, id, symbols, target, math));
  return plan;
}

}  // namespace surefuse::plan
