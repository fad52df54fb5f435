// Builds a group's nodes by pulling an index back through the graph. Views change the index and leave no
// node.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <tuple>

#include "fuse/context.h"

namespace surefuse::fuse {

class Inliner {
 public:
  /// Supplies an input, or a value that is computed on its own; nothing for a value to inline.
  using Resolve = std::function<std::optional<NodeId>(ValueId, const Index&, const Guards&)>;

  Inliner(const Context& context, Group& group, Resolve resolve);

  /// The element of `value` at `index`. It matters only where the guards are met.
  NodeId pull(ValueId value, const Index& index, const Guards& guards = {});
  /// The same, but computed here even if `Resolve` would supply it.
  NodeId compute(ValueId value, const Index& index, const Guards& guards = {});

  NodeId load(const Buffer& from, const Index& index, const Guards& guards = {});
  void store(const Buffer& to, const Index& index, NodeId value, AxisSet axes, const Guards& guards = {});
  /// Stores the element at `index` of a `Scatter`'s source.
  void scatter(ValueId value, const Index& index, const std::vector<Buffer>& buffers, AxisSet axes);
  NodeId apply(graph::Op op, DType dtype, std::vector<NodeId> operands);

  /// Returns an equal node if there is one. Fills in `axes`, and the operands that expressions mention.
  NodeId add(Node node);

  /// Gives the node the value's names.
  void name(ValueId value, NodeId node, const Index& index);

  Expr simplified(const Expr& expr) const;
  /// The same element of a tensor that is reshaped.
  Index reshape_index(const graph::Shape& from, const graph::Shape& to, const Index& index) const;

 private:
  struct Place {
    Index index;
    std::vector<NodeId> checks;  // that it is in range
  };

  NodeId inline_node(ValueId value, const Index& index, const Guards& guards);
  NodeId pull_broadcast(ValueId operand, const Index& index, const Guards& guards);
  NodeId pad(const graph::Node& node, const Index& index, const Guards& guards);
  NodeId cat(const graph::Node& node, const Index& index, const Guards& guards);
  /// Where the indices of a `Gather` or a `Scatter` point.
  Place locate(ValueId value, const Index& index, const Guards& guards);
  NodeId after(NodeId value, std::vector<NodeId> checks);
  NodeId gather(ValueId value, const Index& index, const Guards& guards);
  NodeId add_counter(const Expr& extent, AxisSet axes);
  NodeId search(const graph::Node& node, const Index& index, const Guards& guards);
  NodeId reduce_segments(const graph::Node& node, const Index& index, const Guards& guards);
  NodeId require(ValueId value, const Index& index, const Guards& guards);

  /// The conditions that can fail, or nothing if one always does.
  std::optional<Guards> undecided(const Guards& conditions) const;
  /// Whether the node is a masked load, and so needs no zero to be chosen in its place.
  bool is_zero_unless(NodeId id, const Guards& conditions) const;
  /// Whether that is so wherever the guards are met.
  bool is_within(const Expr& coordinate, const Expr& extent, const Guards& guards) const;
  NodeId choose(const Guards& conditions, NodeId inside, NodeId outside);
  int argument(const Argument& argument);

  const Context& context_;
  Group& group_;
  Resolve resolve_;
  Ranges ranges_;
  std::map<std::tuple<ValueId, Index, Guards>, NodeId> computed_;
  std::map<Node, NodeId> existing_;
  std::map<Storage, int> arguments_;
};

}  // namespace surefuse::fuse
