#include "fuse/product.h"

#include <algorithm>

#include "plan/tiles.h"

namespace surefuse::fuse {
namespace {

using graph::Op;
using graph::Variable;

constexpr std::int64_t kAlignmentBytes = 16;
// The copy engine counts a matrix's offset in 31 bits, and a stride in 40.
constexpr std::int64_t kFarthestBytes = kAlignmentBytes << 30;

/// For each value, its only user, or -1.
std::vector<ValueId> find_only_users(const Context& context) {
  constexpr ValueId kNobody = -2;
  std::vector<ValueId> users(context.program().nodes.size(), kNobody);
  for (ValueId user = 0; user < std::ssize(users); ++user) {
    for (const ValueId operand : context[user].operands)
      users[operand] = users[operand] == kNobody || users[operand] == user ? user : -1;
  }
  std::ranges::replace(users, kNobody, -1);
  return users;
}

/// Follows a product for as long as it has one elementwise user. Whatever kernels the later users are in, no
/// more than the narrowest form has to be stored, and the work before that is done in the epilogue.
void realize_epilogue(const Context& context, const std::vector<ValueId>& only_users, ValueId product,
                      std::vector<bool>& realized) {
  ValueId last_narrowest = product;
  for (ValueId value = product; context.outputs_of(value).empty() && only_users[value] >= 0;) {
    value = only_users[value];
    const Op op = context[value].op;
    if (op == Op::Reshape) continue;
    if (!graph::is_elementwise(op) || context.elements(value) != context.elements(product)) break;
    if (context.bytes(value) < context.bytes(last_narrowest)) realized[value] = true;
    if (context.bytes(value) <= context.bytes(last_narrowest)) last_narrowest = value;
  }
  realized[product] = realized[last_narrowest] = true;
}

/// The operand's other users can then read it too.
void realize_operand(const Context& context, ValueId operand, std::vector<bool>& realized) {
  ValueId value = context[operand].operands[0];
  while (context[value].op == Op::Reshape || context[value].op == Op::Permute ||
         context[value].op == Op::Expand)
    value = context[value].operands[0];
  if (graph::is_elementwise(context[value].op)) realized[value] = true;
}

}  // namespace

Index operand_index(const Context& context, ValueId product, int side, const Index& result,
                    const Expr& depth) {
  const graph::Shape& shape = context[context[product].operands[side]].shape;
  Index index(result.end() - std::ssize(shape), result.end());
  index.end()[side == 0 ? -1 : -2] = depth;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 1) index[i] = 0;
  }
  return index;
}

NodeId without_repeated_checks(const Group& group, NodeId operand) {
  const Node& node = group[operand];
  if (node.kind != Node::Kind::After) return operand;
  const Node& load = group[node.operands.front()];
  const auto is_its_index = [&](NodeId check) { return std::ranges::count(load.operands, check) > 0; };
  const bool are_repeated =
      load.kind == Node::Kind::Load && std::ranges::all_of(std::span(node.operands).subspan(1), is_its_index);
  return are_repeated ? node.operands.front() : operand;
}

std::optional<MatrixAccess> as_matrix_access(const Group& group, NodeId load, int first, int second) {
  const Node& node = group[load];
  const auto varies_in_matrix = [&](NodeId index) {
    return (first >= 0 && contains(group[index].axes, axis_bit(first))) ||
           (second >= 0 && contains(group[index].axes, axis_bit(second)));
  };
  if (node.kind != Node::Kind::Load || !node.guards.empty() ||
      std::ranges::any_of(node.operands, varies_in_matrix) || !group.arguments[node.number].aligned) {
    return std::nullopt;
  }
  const auto is_aligned = [&](const Expr& elements) {
    return std::ranges::all_of(elements.terms(), [&](const graph::Term& term) {
      return term.coefficient * group.value_of(size_factors(term)) * size_of(node.dtype) % kAlignmentBytes ==
             0;
    });
  };
  const auto is_within_reach = [&](const Expr& elements) {
    const Interval range = range_of(elements, [&](Variable variable) { return group.range_of(variable); });
    return range.low >= 0 && range.high < kFarthestBytes / size_of(node.dtype);
  };

  Expr offset = node.index;
  // Nothing for an axis of extent 1, which any stride suits.
  std::vector<std::optional<Expr>> strides;
  for (const int axis : {first, second}) {
    std::optional<Expr>& stride = strides.emplace_back();
    if (axis < 0 || group.extents[axis] == 1) continue;
    stride = linear_coefficient(node.index, {Variable::Kind::Axis, axis});
    if (!stride || !is_size(*stride) || *stride == 0 || !is_within_reach(*stride)) return std::nullopt;
    offset = offset - *stride * Expr::axis(axis);
  }
  if (!is_aligned(offset) || !is_within_reach(offset)) return std::nullopt;
  for (const int inner : {1, 0}) {
    const Expr stride = strides[1 - inner].value_or(kAlignmentBytes);
    if (strides[inner].value_or(1) == 1 && is_aligned(stride))
      return MatrixAccess{inner == 1, stride, offset};
  }
  return std::nullopt;
}

std::vector<bool> realized_for_products(const Context& context) {
  const std::vector<ValueId> only_users = find_only_users(context);
  std::vector<bool> realized(only_users.size());
  for (ValueId value = 0; value < std::ssize(realized); ++value) {
    const graph::Node& node = context[value];
    if (node.op == Op::Matmul) realize_epilogue(context, only_users, value, realized);
    if (node.op == Op::Attention) realized[value] = true;
    if (node.op == Op::Operand && node.axes[0] != static_cast<int>(plan::OperandForm::Prologue))
      realize_operand(context, value, realized);
  }
  return realized;
}

}  // namespace surefuse::fuse
