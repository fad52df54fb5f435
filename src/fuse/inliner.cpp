#include "fuse/inliner.h"

#include <algorithm>
#include <bit>

#include "fuse/index_arithmetic.h"
#include "support/error.h"

namespace surefuse::fuse {
namespace {

using graph::Op;
using graph::Variable;
using Kind = Node::Kind;

Guards joined(Guards guards, const Guards& more) {
  guards.insert(guards.end(), more.begin(), more.end());
  return guards;
}

}  // namespace

Inliner::Inliner(const Context& context, Group& group, Resolve resolve)
    : context_(context),
      group_(group),
      resolve_(std::move(resolve)),
      ranges_([&group](Variable variable) { return group.range_of(variable); }) {}

Expr Inliner::simplified(const Expr& expr) const { return simplify(expr, ranges_); }

NodeId Inliner::pull(ValueId value, const Index& index, const Guards& guards) {
  // Only a guard that is never met, or a fault, leads into an empty tensor.
  if (context_.elements(value) == 0) return add({Kind::Constant, context_[value].dtype});
  if (const auto supplied = resolve_(value, index, guards)) return *supplied;
  return compute(value, index, guards);
}

NodeId Inliner::compute(ValueId value, const Index& index, const Guards& guards) {
  auto key = std::tuple(value, index, guards);
  if (const auto known = computed_.find(key); known != computed_.end()) return known->second;
  NodeId node = inline_node(value, index, guards);
  // A schedule gives loops to each tensor that it can name, so such a tensor needs a node of its own.
  if (!context_.options().simplifies && !context_.names(value).empty() && group_[node].origin != value) {
    node = add({.kind = Kind::Apply, .dtype = group_[node].dtype, .operands = {node}, .origin = value});
  }
  name(value, node, index);
  return computed_[std::move(key)] = node;
}

NodeId Inliner::inline_node(ValueId value, const Index& index, const Guards& guards) {
  const graph::Node& node = context_[value];
  Index inner = index;
  switch (node.op) {
    case Op::Input: return load(context_.input(value), index, guards);
    case Op::Scalar:
      return add(
          {.kind = Kind::Scalar, .dtype = node.dtype, .number = argument(context_.input(value).argument)});
    case Op::Constant:
      return add({.kind = Kind::Constant, .dtype = node.dtype, .literal = node.literal.bits});
    case Op::Extent: return add({.kind = Kind::Index, .dtype = node.dtype, .index = node.sizes[0]});
    case Op::Iota: return add({.kind = Kind::Index, .dtype = node.dtype, .index = index[0]});
    case Op::Expand: return pull_broadcast(node.operands[0], index, guards);
    case Op::Reshape:
      return pull(node.operands[0], reshape_index(node.shape, context_[node.operands[0]].shape, index),
                  guards);
    case Op::Permute:
      for (std::size_t i = 0; i < index.size(); ++i) inner[node.axes[i]] = index[i];
      return pull(node.operands[0], inner, guards);
    case Op::Slice:
      for (std::size_t i = 0; i < index.size(); ++i) inner[i] = node.sizes[i] + node.steps[i] * index[i];
      return pull(node.operands[0], inner, guards);
    case Op::Operand: return pull(node.operands[0], index, guards);
    case Op::Pad: return pad(node, index, guards);
    case Op::Cat: return cat(node, index, guards);
    case Op::Gather: return gather(value, index, guards);
    case Op::Require: return require(value, index, guards);
    case Op::Search: return search(node, index, guards);
    case Op::SegmentReduce: return reduce_segments(node, index, guards);
    default: break;
  }
  invariant(graph::is_elementwise(node.op), "reductions are computed on their own");
  Node applied{Kind::Apply, node.dtype, {}, node.op, context_.plan().accuracies[value]};
  for (const ValueId operand : node.operands)
    applied.operands.push_back(pull_broadcast(operand, index, guards));
  if (!context_.options().simplifies) {
    applied.origin = value;
    return add(std::move(applied));
  }
  if (node.op == Op::Copy) return applied.operands[0];
  return add(fold_index_arithmetic(group_, applied).value_or(applied));
}

NodeId Inliner::pull_broadcast(ValueId operand, const Index& index, const Guards& guards) {
  const graph::Shape& shape = context_[operand].shape;
  Index inner(index.end() - std::ssize(shape), index.end());
  for (std::size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 1) inner[i] = 0;
  }
  // A channel's weight is in range even in the padding, so all the taps of a window can share one load of it.
  bool needs_guards = guards.empty() || inner == index || !context_.options().simplifies;
  for (std::size_t i = 0; i < shape.size() && !needs_guards; ++i)
    needs_guards = !is_within(inner[i], shape[i], {});
  return pull(operand, inner, needs_guards ? guards : Guards());
}

/// Works run by run, from the innermost, so that dimensions which the reshape leaves alone need no division.
Index Inliner::reshape_index(const graph::Shape& from, const graph::Shape& to, const Index& index) const {
  Index result(to.size());
  int source = std::ssize(from);
  for (int end = std::ssize(to); end > 0;) {
    Expr flat;
    Expr source_size = 1;
    int begin = end - 1;
    Expr target_size = to[begin];
    while (!context_.equal(source_size, target_size) && (source > 0 || begin > 0)) {
      const bool source_is_smaller = context_.value_of(source_size) <= context_.value_of(target_size);
      if (source > 0 && (source_is_smaller || begin == 0)) {
        flat = flat + index[--source] * source_size;
        source_size = source_size * from[source];
      } else {
        target_size = target_size * to[--begin];
      }
    }
    for (int i = end - 1; i > begin; --i) {
      const Expr outer = context_.equal(to[i], 1) ? flat : simplified(graph::floor_div(flat, to[i]));
      result[i] = context_.equal(to[i], 1) ? 0 : flat - outer * to[i];
      flat = outer;
    }
    result[begin] = flat;
    end = begin;
  }
  return result;
}

std::optional<Guards> Inliner::undecided(const Guards& conditions) const {
  Guards open;
  for (const Expr& condition : conditions) {
    const Interval range = range_of(condition, ranges_);
    if (range.high < 0) return std::nullopt;
    if (range.low < 0) open.push_back(condition);
  }
  return open;
}

NodeId Inliner::choose(const Guards& conditions, NodeId inside, NodeId outside) {
  const NodeId met = add({.kind = Kind::Inside, .dtype = DType::Bool, .guards = conditions});
  return apply(Op::Where, group_[inside].dtype, {met, inside, outside});
}

NodeId Inliner::pad(const graph::Node& node, const Index& index, const Guards& guards) {
  const ValueId tensor = node.operands[0];
  Index inner = index;
  Guards conditions;
  for (std::size_t i = 0; i < index.size(); ++i) {
    const Expr& extent = context_[tensor].shape[i];
    if (node.sizes[i] == 0 && extent == node.shape[i]) continue;
    inner[i] = index[i] - node.sizes[i];
    conditions = joined(std::move(conditions), {inner[i], extent - 1 - inner[i]});
  }
  const std::optional<Guards> open = context_.elements(tensor) == 0 ? std::nullopt : undecided(conditions);
  if (!open) return pull(node.operands[1], {}, guards);
  const NodeId inside = pull(tensor, inner, joined(guards, *open));
  if (open->empty()) return inside;
  const NodeId fill = pull(node.operands[1], {}, guards);
  const bool is_zero = group_[fill].kind == Kind::Constant && group_[fill].literal == 0;
  return is_zero && is_zero_unless(inside, *open) ? inside : choose(*open, inside, fill);
}

bool Inliner::is_zero_unless(NodeId id, const Guards& conditions) const {
  const Node& node = group_[id];
  if (!context_.options().simplifies) return false;
  if (node.kind == Kind::Apply && node.op == Op::Cast) return is_zero_unless(node.operands[0], conditions);
  const auto is_guard = [&](const Expr& condition) { return std::ranges::count(node.guards, condition) > 0; };
  return node.kind == Kind::Load && std::ranges::all_of(conditions, is_guard);
}

bool Inliner::is_within(const Expr& coordinate, const Expr& extent, const Guards& guards) const {
  const auto holds = [&](const Expr& condition) {
    const auto exceeds = [&](const Expr& guard) { return range_of(condition - guard, ranges_).low >= 0; };
    return exceeds(0) || std::ranges::any_of(guards, exceeds);
  };
  return holds(coordinate) && holds(extent - 1 - coordinate);
}

NodeId Inliner::cat(const graph::Node& node, const Index& index, const Guards& guards) {
  const int axis = node.axes[0];
  std::optional<NodeId> result;
  Index inner = index;
  for (const ValueId part : node.operands) {
    const Expr& extent = context_[part].shape[axis];
    Guards conditions;
    if (result) conditions.push_back(inner[axis]);
    const Guards past_earlier_parts = conditions;
    if (inner[axis] - extent != index[axis] - node.shape[axis])
      conditions.push_back(extent - 1 - inner[axis]);
    if (const auto open = context_.elements(part) == 0 ? std::nullopt : undecided(conditions)) {
      const NodeId value = pull(part, inner, joined(guards, *open));
      if (result) group_.seams.push_back(inner[axis]);
      result = result ? choose(past_earlier_parts, value, *result) : value;
    }
    inner[axis] = inner[axis] - extent;
  }
  return result ? *result : add({Kind::Constant, node.dtype});
}

Inliner::Place Inliner::locate(ValueId value, const Index& index, const Guards& guards) {
  const graph::Node& node = context_[value];
  const graph::Shape& shape = context_[node.operands[0]].shape;
  Place place;
  for (const ValueId operand : std::span(node.operands).last(shape.size())) {
    const Expr& extent = shape[place.index.size()];
    const NodeId position = pull_broadcast(operand, index, guards);
    // A coordinate stays one when it is gathered along another axis.
    NodeId plain = position;
    std::vector<NodeId> earlier_checks;
    for (; group_[plain].kind == Kind::After; plain = group_[plain].operands[0])
      earlier_checks.insert(earlier_checks.end(), group_[plain].operands.begin() + 1,
                            group_[plain].operands.end());
    const Expr coordinate = group_[plain].index;
    if (group_[plain].kind == Kind::Index && is_within(coordinate, extent, guards)) {
      place.index.push_back(coordinate);
      place.checks.insert(place.checks.end(), earlier_checks.begin(), earlier_checks.end());
      continue;
    }
    place.checks.push_back(add({.kind = Kind::CheckIndex,
                                .dtype = DType::I64,
                                .operands = {position},
                                .number = graph::is_unchecked(node) ? 1 : 0,
                                .index = extent,
                                .guards = guards}));
    place.index.push_back(Expr::data(place.checks.back()));
    if (!graph::is_unchecked(node))
      group_.checks.push_back({context_.plan().origins[value], graph::Fault::Index});
  }
  return place;
}

/// The value may not depend on an index, as along an expanded axis. A bad one is an error even so.
NodeId Inliner::after(NodeId value, std::vector<NodeId> checks) {
  if (checks.empty()) return value;
  checks.insert(checks.begin(), value);
  return add({Kind::After, group_[value].dtype, std::move(checks)});
}

NodeId Inliner::gather(ValueId value, const Index& index, const Guards& guards) {
  Place place = locate(value, index, guards);
  return after(pull(context_[value].operands[0], place.index, guards), std::move(place.checks));
}

void Inliner::scatter(ValueId value, const Index& index, const std::vector<Buffer>& buffers, AxisSet axes) {
  const std::vector<ValueId>& operands = context_[value].operands;
  Place place = locate(value, index, {});
  const NodeId element = after(pull(operands[graph::kScatterSource], index), std::move(place.checks));
  const NodeId mask = pull_broadcast(operands[graph::kScatterMask], index, {});
  Guards guards;
  if (group_[mask].kind != Kind::Constant || group_[mask].literal == 0) {
    const NodeId flag = apply(Op::Cast, DType::I64, {mask});
    guards = {
        Expr::data(add({.kind = Kind::CheckIndex, .dtype = DType::I64, .operands = {flag}, .index = 2})) - 1};
  }
  const std::vector<int>& accumulation = context_[value].axes;
  for (const Buffer& buffer : buffers) {
    store(buffer, place.index, element, axes, guards);
    if (accumulation.empty()) continue;
    Node& stored = group_.nodes.back();
    stored.op = static_cast<Op>(accumulation[1]);
    for (const Variable axis : graph::variables_of(index[accumulation[0]])) stored.reduced.push_back(axis.id);
  }
}

/// Its number keeps it apart from those of other loops.
NodeId Inliner::add_counter(const Expr& extent, AxisSet axes) {
  return add({.kind = Kind::Counter,
              .dtype = DType::I64,
              .number = static_cast<int>(group_.nodes_of(Kind::Counter).size()),
              .index = extent,
              .axes = axes});
}

NodeId Inliner::search(const graph::Node& node, const Index& index, const Guards& guards) {
  const Expr& length = context_[node.operands[0]].shape.back();
  const NodeId wanted = pull(node.operands[1], index, guards);
  const NodeId counter = add_counter(length, group_.all_axes());
  return add(
      {.kind = Kind::Search,
       .dtype = node.dtype,
       .operands = {counter, pull(node.operands[0], {index[0], Expr::data(counter)}, guards), wanted},
       .op = Op::Search,
       .number = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(context_.value_of(length))))});
}

NodeId Inliner::reduce_segments(const graph::Node& node, const Index& index, const Guards& guards) {
  const int axis = node.axes[0];
  NodeId total = pull_broadcast(node.operands[0], index, guards);
  for (auto operand = node.operands.begin() + 1; operand != node.operands.end(); operand += 3) {
    const NodeId first = pull_broadcast(operand[1], index, guards);
    const NodeId count = pull_broadcast(operand[2], index, guards);
    const NodeId counter =
        add_counter(context_[*operand].shape[axis], group_[first].axes | group_[count].axes);
    Index inner = index;
    inner[axis] = Expr::data(counter);
    total = add({.kind = Kind::SegmentReduce,
                 .dtype = node.dtype,
                 .operands = {counter, pull(*operand, inner, guards), total, first, count},
                 .op = Op::SegmentReduce,
                 .number = node.axes[1]});
  }
  return total;
}

NodeId Inliner::require(ValueId value, const Index& index, const Guards& guards) {
  const graph::Node& node = context_[value];
  group_.checks.push_back({context_.plan().origins[value], static_cast<graph::Fault>(node.axes[0])});
  const NodeId check = add({.kind = Kind::Check,
                            .dtype = DType::Bool,
                            .operands = {pull_broadcast(node.operands[0], index, guards)},
                            .number = node.axes[0],
                            .guards = guards});
  return after(pull_broadcast(node.operands[1], index, guards), {check});
}

int Inliner::argument(const Argument& argument) {
  const auto [entry, is_new] = arguments_.emplace(argument.storage, std::ssize(group_.arguments));
  if (is_new) group_.arguments.push_back(argument);
  return entry->second;
}

NodeId Inliner::load(const Buffer& from, const Index& index, const Guards& guards) {
  return add({.kind = Kind::Load,
              .dtype = from.argument.dtype,
              .number = argument(from.argument),
              .index = from.offset(index),
              .guards = guards});
}

void Inliner::store(const Buffer& to, const Index& index, NodeId value, AxisSet axes, const Guards& guards) {
  add({.kind = Kind::Store,
       .dtype = to.argument.dtype,
       .operands = {value},
       .number = argument(to.argument),
       .index = to.offset(index),
       .guards = guards,
       .axes = axes});
}

NodeId Inliner::apply(Op op, DType dtype, std::vector<NodeId> operands) {
  return add({Kind::Apply, dtype, std::move(operands), op});
}

NodeId Inliner::add(Node node) {
  for_each_expr(node, [&](const Expr& expr) {
    for (const Variable variable : graph::variables_of(expr)) {
      if (variable.kind == Variable::Kind::Axis) node.axes |= axis_bit(variable.id);
      if (variable.kind == Variable::Kind::Data) node.operands.push_back(variable.id);
    }
  });
  if (node.reduced.empty()) {
    for (const NodeId operand : node.operands) node.axes |= group_[operand].axes;
  }
  const auto [entry, is_new] = existing_.emplace(node, std::ssize(group_.nodes));
  if (is_new) group_.nodes.push_back(std::move(node));
  return entry->second;
}

void Inliner::name(ValueId value, NodeId node, const Index& index) {
  if (context_.names(value).empty()) return;
  std::vector<std::vector<int>> dimensions;
  AxisSet seen = 0;
  for (std::size_t i = 0; !context_.options().simplifies && i < index.size(); ++i) {
    std::vector<int>& axes = dimensions.emplace_back();
    for (const Variable variable : graph::variables_of(index[i])) {
      if (variable.kind != Variable::Kind::Axis || contains(seen, axis_bit(variable.id))) continue;
      axes.push_back(variable.id);
      seen |= axis_bit(variable.id);
    }
  }
  for (const std::string& name : context_.names(value)) group_.tensors.push_back({name, node, dimensions});
}

}  // namespace surefuse::fuse
