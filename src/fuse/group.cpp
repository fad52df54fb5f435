#include "fuse/group.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "fuse/renumbering.h"
#include "support/error.h"

namespace surefuse::fuse {
namespace {

using graph::Variable;

std::vector<bool> needed_nodes(const Group& group) {
  std::vector<bool> needed(group.nodes.size());
  for (NodeId id = std::ssize(needed) - 1; id >= 0; --id) {
    needed[id] = needed[id] || group[id].kind == Node::Kind::Store;
    if (!needed[id]) continue;
    for (const NodeId operand : group[id].operands) needed[operand] = true;
  }
  return needed;
}

/// Without what depends on the target, or follows from the class of the length.
std::string describe(const plan::Order& order) {
  if (order.kind == plan::Order::Kind::Columns) return formatted("{}/{}", order.lanes, order.chunk);
  if (order.segment != 0) return formatted("{} in {}", order.is_fixed(), order.segment);
  return formatted("{}{}", order.is_fixed(), static_cast<int>(order.kind));
}

std::string describe(const Group& group, const Node& node) {
  return formatted("{} {} {} {} {} {} ({}) [{}] if [{}] axes {} over [{}] {} {} {}\n",
                   static_cast<int>(node.kind), name_of(node.dtype), graph::name_of(node.op),
                   static_cast<int>(node.accuracy), node.literal, node.number, join(node.operands, ","),
                   group.spell(node.index),
                   join(node.guards, ",", [&](const Expr& guard) { return group.spell(guard); }), node.axes,
                   join(node.reduced, ","), describe(node.order), node.merges, node.is_split);
}

}  // namespace

AxisSet axis_set(const std::vector<int>& axes) {
  AxisSet set = 0;
  for (const int axis : axes) set |= axis_bit(axis);
  return set;
}

std::vector<DType> state_dtypes(const Node& reduction) {
  if (reduction.op == graph::Op::Welford) return std::vector(graph::kLowPartOfMean + 1, reduction.dtype);
  if (reduction.op == graph::Op::SumExp) return {reduction.dtype, reduction.dtype};
  // `number` is the width of a position in bytes.
  if (graph::has_several_results(reduction.op))
    return {reduction.dtype, reduction.number == 4 ? DType::I32 : DType::I64};
  return {reduction.dtype};
}

Expr Group::size_of(AxisSet axes) const {
  Expr size = 1;
  for (int axis = 0; axis < rank(); ++axis) {
    if (contains(axes, axis_bit(axis))) size = size * extents[axis];
  }
  return size;
}

std::string Group::name_of(NodeId node) const {
  for (const Tensor& tensor : tensors) {
    if (tensor.node == node) return tensor.name;
  }
  return "";
}

std::string Group::mention(NodeId node) const {
  const std::string name = nodes[node].is_access() ? arguments[nodes[node].number].name : name_of(node);
  return name.empty() ? formatted("the {}", graph::name_of(nodes[node].op)) : formatted("'{}'", name);
}

std::vector<NodeId> Group::nodes_of(Node::Kind kind) const {
  std::vector<NodeId> found;
  for (NodeId id = 0; id < std::ssize(nodes); ++id) {
    if (nodes[id].kind == kind) found.push_back(id);
  }
  return found;
}

std::string Group::spell(const Expr& expr) const {
  return graph::to_string(expr, [&](Variable variable) {
    if (variable.kind == Variable::Kind::Symbol) return symbols[variable.id].name;
    return formatted("{}{}", variable.kind == Variable::Kind::Axis ? '@' : '%', variable.id);
  });
}

std::int64_t Group::value_of(const Expr& size) const {
  if (const auto constant = size.constant()) return *constant;
  std::vector<std::int64_t> values;
  values.reserve(symbols.size());
  for (const Symbol& symbol : symbols) values.push_back(symbol.value);
  return graph::evaluate(size, values);
}

Interval Group::range_of(Variable variable) const {
  if (variable.kind == Variable::Kind::Symbol)
    return {symbols[variable.id].value, symbols[variable.id].value};
  const Expr& extent =
      variable.kind == Variable::Kind::Axis ? extents[variable.id] : nodes[variable.id].index;
  return {0, std::max<std::int64_t>(value_of(extent) - 1, 0)};
}

void for_each_expr(const Node& node, const std::function<void(const Expr&)>& visit) {
  visit(node.index);
  for (const Expr& guard : node.guards) visit(guard);
}

void replace_variables(Node& node, const std::function<Expr(Variable)>& replacement) {
  node.index = graph::substitute(node.index, replacement);
  for (Expr& guard : node.guards) guard = graph::substitute(guard, replacement);
}

int unit_stride_axis(const Node& access) {
  for (const Variable variable : graph::variables_of(access.index)) {
    if (variable.kind == Variable::Kind::Axis && linear_coefficient(access.index, variable) == 1)
      return variable.id;
  }
  return -1;
}

std::optional<std::int64_t> constant_stride(const Node& access, int axis) {
  const std::optional<Expr> stride = linear_coefficient(access.index, {Variable::Kind::Axis, axis});
  return stride ? stride->constant() : std::nullopt;
}

std::vector<NodeId> interleaved_accesses(const Group& group, const Node& access) {
  const std::int64_t stride = group.rank() > 0 ? constant_stride(access, group.rank() - 1).value_or(0) : 0;
  if (stride < 2 || !access.guards.empty()) return {};
  std::map<std::int64_t, NodeId> by_distance;
  for (const NodeId id : group.nodes_of(access.kind)) {
    const Node& node = group[id];
    if (node.op != graph::Op::Copy || node.number != access.number || node.axes != access.axes ||
        !node.guards.empty())
      continue;
    const std::optional<std::int64_t> distance = (node.index - access.index).constant();
    if (distance && std::abs(*distance) <= stride) by_distance.emplace(*distance, id);
  }
  if (std::ssize(by_distance) != stride || by_distance.rbegin()->first - by_distance.begin()->first >= stride)
    return {};
  std::vector<NodeId> accesses;
  accesses.reserve(stride);
  for (const auto& [distance, id] : by_distance) accesses.push_back(id);
  return accesses;
}

std::int64_t bytes_moved(const Group& group) {
  std::vector<std::int64_t> bytes(group.arguments.size());
  for (const Node& node : group.nodes) {
    if (!node.is_access()) continue;
    const std::int64_t reached =
        saturating_mul(group.value_of(group.size_of(node.axes)), size_of(node.dtype));
    bytes[node.number] = std::min(bytes[node.number] + reached, group.arguments[node.number].bytes);
  }
  return std::accumulate(bytes.begin(), bytes.end(), std::int64_t{0});
}

Group without_unused(const Group& group) {
  Group result{.cut_reason = group.cut_reason, .checks = group.checks, .gap = group.gap};
  Renumbering symbol_id(group.symbols, result.symbols);
  Renumbering argument_id(group.arguments, result.arguments);
  std::vector<NodeId> node_id(group.nodes.size(), -1);
  const auto renumbered = [&](Variable variable) {
    if (variable.kind == Variable::Kind::Symbol) return Expr::symbol(symbol_id(variable.id));
    return variable.kind == Variable::Kind::Data ? Expr::data(node_id[variable.id]) : Expr(variable);
  };

  const std::vector<bool> needed = needed_nodes(group);
  // What is read comes before what is written, as in a function written by hand.
  for (NodeId id = 0; id < std::ssize(needed); ++id) {
    const bool reads = group[id].kind == Node::Kind::Load || group[id].kind == Node::Kind::Scalar;
    if (needed[id] && reads) argument_id(group[id].number);
  }
  for (const Expr& extent : group.extents) result.extents.push_back(graph::substitute(extent, renumbered));
  for (NodeId id = 0; id < std::ssize(needed); ++id) {
    if (!needed[id]) continue;
    node_id[id] = std::ssize(result.nodes);
    Node& node = result.nodes.emplace_back(group[id]);
    for (NodeId& operand : node.operands) operand = node_id[operand];
    if (node.is_access() || node.kind == Node::Kind::Scalar) node.number = argument_id(node.number);
    replace_variables(node, renumbered);
  }
  for (const Tensor& tensor : group.tensors) {
    if (needed[tensor.node]) result.tensors.push_back({tensor.name, node_id[tensor.node], tensor.dimensions});
  }
  return result;
}

NodeId insert_copy(Group& group, NodeId user) {
  const auto moved = [&](NodeId id) { return id < user ? id : id + 1; };
  for (Node& node : group.nodes) {
    for (NodeId& operand : node.operands) operand = moved(operand);
    replace_variables(node, [&](Variable variable) {
      return variable.kind == Variable::Kind::Data ? Expr::data(moved(variable.id)) : Expr(variable);
    });
  }
  for (Tensor& tensor : group.tensors) tensor.node = moved(tensor.node);
  const NodeId source = std::exchange(group.nodes[user].operands.front(), user);
  Node copy{
      .kind = Node::Kind::Apply, .dtype = group[source].dtype, .operands = {source}, .op = graph::Op::Cast};
  copy.axes = group[source].axes;
  group.nodes.insert(group.nodes.begin() + user, std::move(copy));
  return user;
}

std::string describe(const Group& group) {
  std::string text = join(group.extents, ",", [&](const Expr& extent) { return group.spell(extent); }) + "\n";
  text += join(group.symbols, ",", [](const Symbol& symbol) { return symbol.name; }) + "\n";
  for (const Argument& argument : group.arguments) {
    text += formatted("{}: {} {} {} {}{}\n", argument.name, name_of(argument.dtype), argument.aligned,
                      argument.aliased, static_cast<int>(argument.role()),
                      argument.fills_vectors ? " filled" : "");
  }
  for (const Node& node : group.nodes) text += describe(group, node);
  for (const Tensor& tensor : group.tensors) {
    text +=
        formatted("{} = {} [{}]\n", tensor.name, tensor.node,
                  join(tensor.dimensions, ",", [](const std::vector<int>& axes) { return join(axes, " "); }));
  }
  return text;
}

}  // namespace surefuse::fuse
