#include "reference/latitude.h"

#include <algorithm>

#include "graph/binding.h"

namespace surefuse::reference {
namespace {

using graph::Node;
using graph::Op;
using graph::Program;
using graph::ValueId;

/// For each float, whether its form shows that it is never negative.
std::vector<bool> find_non_negative(const Program& program) {
  std::vector<bool> result(program.nodes.size());
  const auto holds = [&](ValueId value) { return result[value] || !graph::is_float(program[value].dtype); };
  for (std::size_t id = 0; id < result.size(); ++id) {
    const Node& node = program.nodes[id];
    const std::vector<ValueId>& in = node.operands;
    const bool all = std::all_of(in.begin(), in.end(), holds);
    switch (node.op) {
      case Op::Constant: result[id] = node.literal.real() >= 0; break;
      case Op::Extent:
      case Op::Iota:
      case Op::Abs:
      case Op::Sqrt:
      case Op::Rsqrt:
      case Op::Exp:
      case Op::Exp2:
      case Op::Cosh:
      case Op::Erfc: result[id] = true; break;
      case Op::Cast: result[id] = result[in[0]] || program[in[0]].dtype == DType::Bool; break;
      case Op::Mul: result[id] = all || in[0] == in[1]; break;
      case Op::Fma: result[id] = all || (in[0] == in[1] && result[in[2]]); break;
      case Op::Maximum: result[id] = result[in[0]] || result[in[1]]; break;
      case Op::Pow: result[id] = result[in[0]]; break;
      case Op::Result: result[id] = program[in[0]].op == Op::Welford && node.axes[0] != 0; break;
      case Op::Add:
      case Op::Div:
      case Op::Log1p:
      case Op::Minimum:
      case Op::Where:
      case Op::Sum:
      case Op::Prod:
      case Op::Max:
      case Op::Min:
      case Op::Cumsum: result[id] = all; break;
      default: result[id] = only_moves(node.op) && all;
    }
  }
  return result;
}

/// Whether a small relative error in an operand stays a small relative error in the result.
bool keeps_relative_error(const Node& node, bool non_negative) {
  switch (node.op) {
    case Op::Neg:
    case Op::Abs:
    case Op::Mul:
    case Op::Div:
    case Op::Prod:
    case Op::Where: return true;
    case Op::Add:
    case Op::Fma:
    case Op::Log1p:
    case Op::Sum:
    case Op::Cumsum: return non_negative;
    default: return only_moves(node.op);
  }
}

/// For each value, whether it is no output and `accepts(user, whether this holds for the user)` for all
/// users.
template <class Accepts>
std::vector<bool> where_all_uses(const Program& program, const std::vector<bool>& live, Accepts accepts) {
  std::vector<bool> result(program.nodes.size(), true);
  for (const graph::NamedValue& output : program.outputs) result[output.value] = false;
  for (std::size_t user = result.size(); user-- > 0;) {
    if (!live[user] || accepts(static_cast<ValueId>(user), static_cast<bool>(result[user]))) continue;
    for (const ValueId operand : program.nodes[user].operands) result[operand] = false;
  }
  return result;
}

bool is_decision(const Node& node) {
  return graph::is_comparison(node.op) || (node.op >= Op::Floor && node.op <= Op::Round) ||
         (node.op == Op::Cast && !graph::is_float(node.dtype));
}

/// The quotients and roots that must be correctly rounded even under the default math.
std::vector<bool> find_promised_exact(const Program& program, const std::vector<bool>& live) {
  std::vector<bool> result(program.nodes.size());
  int computations = 0;
  for (std::size_t id = 0; id < result.size(); ++id) {
    const Node& node = program.nodes[id];
    if (!live[id] || graph::is_source(node.op)) continue;
    if (node.op != Op::Cast) ++computations;
    if (!is_decision(node)) continue;
    for (const ValueId operand : node.operands) result[operand] = program[operand].op == Op::Div;
  }
  if (computations == 1) std::fill(result.begin(), result.end(), true);
  return result;
}

ValueId behind_views(const Program& program, ValueId value) {
  while (only_moves(program[value].op) || program[value].op == Op::Cast) value = program[value].operands[0];
  return value;
}

/// The `exp` of `sum(exp(x - max(..)))`.
std::optional<ValueId> shifted_exponential(const Program& program, const Node& sum) {
  const ValueId term = behind_views(program, sum.operands[0]);
  if (program[term].op != Op::Exp) return std::nullopt;
  const Node& shifted = program[behind_views(program, program[term].operands[0])];
  if (shifted.op != Op::Sub) return std::nullopt;
  if (program[behind_views(program, shifted.operands[1])].op != Op::Max) return std::nullopt;
  return term;
}

}  // namespace

std::vector<Latitude> find_latitude(const Program& program, const plan::MathOptions& math,
                                    const std::vector<std::int64_t>& reduction_depths) {
  const std::vector<bool> live = graph::live_nodes(program);
  const std::vector<bool> non_negative = find_non_negative(program);
  const std::vector<bool> promised_exact = find_promised_exact(program, live);
  const std::vector<bool> narrowed = where_all_uses(program, live, [&](ValueId user, bool user_is) {
    const Node& node = program[user];
    if (node.op == Op::Cast) return graph::is_narrow_float(node.dtype);
    return user_is && keeps_relative_error(node, non_negative[user]);
  });
  const std::vector<bool> only_added = where_all_uses(program, live, [&](ValueId user, bool user_is) {
    const Op op = program[user].op;
    return op == Op::Add || op == Op::Sub || op == Op::Sum || (user_is && (op == Op::Neg || only_moves(op)));
  });

  std::vector<Latitude> result(program.nodes.size());
  for (std::size_t id = 0; id < result.size(); ++id) {
    const Node& node = program.nodes[id];
    Latitude& latitude = result[id];
    if (id < reduction_depths.size() && reduction_depths[id] > 0) latitude.depth = reduction_depths[id];
    if (!graph::is_float(node.dtype)) continue;

    const bool approximate = node.dtype == DType::F32 && !math.portable;
    const bool divides = node.op == Op::Div || node.op == Op::Sqrt;
    if (graph::is_elementary(node.op) || (divides && approximate && !promised_exact[id])) {
      latitude.rounding = approximate && narrowed[id] ? Rounding::Coarse : Rounding::Ulps;
    } else if (node.op == Op::Mul && math.fma && only_added[id]) {
      latitude.rounding = Rounding::Optional;
    } else if (node.op == Op::Matmul || node.op == Op::Attention) {
      const bool is_narrow = program[node.operands[0]].dtype != DType::F32 ||
                             (node.op == Op::Matmul && graph::allows_tf32(node));
      latitude.truncates = is_narrow && !math.portable;
      if (math.fma) latitude.rounding = Rounding::Optional;
    } else if (node.op == Op::Sum) {
      if (const auto term = shifted_exponential(program, node)) latitude.rescaling = result[*term].rounding;
    }
  }
  return result;
}

std::vector<Latitude> find_attention_latitude(const Program& composed, std::span<const std::int64_t> symbols,
                                              const Latitude& whole) {
  // A kernel rescales its sums once for each block of keys, and merges segments.
  constexpr std::int64_t kStepsBesideTheTerms = 16;
  std::vector<Latitude> result = find_latitude(composed, {}, {});
  for (std::size_t id = 0; id < result.size(); ++id) {
    const Node& node = composed.nodes[id];
    if (graph::is_elementary(node.op) && whole.truncates) result[id].rounding = Rounding::Coarse;
    if (node.op != Op::Matmul) continue;
    const std::int64_t terms = graph::concrete_shape(composed[node.operands[0]].shape, symbols).back();
    result[id].depth = 2 * terms + kStepsBesideTheTerms;
    if (graph::allows_tf32(node)) result[id].left_dtype = composed[composed.inputs[0].value].dtype;
  }
  return result;
}

}  // namespace surefuse::reference
