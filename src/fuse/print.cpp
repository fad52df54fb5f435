// A group as text for people. `describe` gives the text that names a kernel.

#include <array>

#include "fuse/group.h"
#include "plan/plan.h"
#include "support/format.h"

namespace surefuse::fuse {
namespace {

using Kind = Node::Kind;

std::string spell_head(const Group& group, const Node& node) {
  constexpr std::array kKinds{"constant",    "scalar",    "index",  "inside",  "load",   "apply",
                              "check_index", "after",     "reduce", "result",  "store",  "check",
                              "product",     "attention", "sort",   "counter", "search", "segment_reduce"};
  static_assert(kKinds.size() == static_cast<int>(Kind::SegmentReduce) + 1);
  const std::string_view kind = kKinds[static_cast<int>(node.kind)];
  switch (node.kind) {
    case Kind::Apply:
    case Kind::Reduce: return std::string(graph::name_of(node.op));
    case Kind::Scalar: return formatted("scalar {}", group.arguments[node.number].name);
    case Kind::Load:
    case Kind::Store:
      return formatted("{} {}[{}]", kind, group.arguments[node.number].name, group.spell(node.index));
    case Kind::Index:
    case Kind::CheckIndex:
    case Kind::Counter: return formatted("{} {}", kind, group.spell(node.index));
    case Kind::Result:
    case Kind::Attention:
    case Kind::Sort: return formatted("{} {}", kind, node.number);
    default: return std::string(kind);
  }
}

std::string spell_node(const Group& group, const Node& node) {
  const auto operand = [&](NodeId id) {
    return group[id].kind == Kind::Constant
               ? plan::to_string(graph::Literal{group[id].dtype, group[id].literal})
               : formatted("%{}", id);
  };
  std::string text = spell_head(group, node);
  if (!node.operands.empty()) text += formatted(" ({})", join(node.operands, ", ", operand));
  if (!node.reduced.empty()) text += formatted(" over @{}", join(node.reduced, ", @"));
  text += plan::to_string(node.accuracy) + plan::to_string(node.order) + (node.is_split ? " split" : "");
  for (const Expr& guard : node.guards) text += formatted(" if {} >= 0", group.spell(guard));
  return text;
}

}  // namespace

std::string to_string(const Group& group) {
  std::string text = "group";
  for (int axis = 0; axis < group.rank(); ++axis)
    text += formatted("{} @{} < {}", axis == 0 ? " over" : ",", axis, group.spell(group.extents[axis]));
  text += group.cut_reason.empty() ? "\n" : formatted("  # {}\n", group.cut_reason);
  for (NodeId id = 0; id < std::ssize(group.nodes); ++id) {
    const Node& node = group[id];
    if (node.kind == Kind::Constant) continue;
    const std::string result =
        node.kind == Kind::Store ? "" : formatted("%{}: {} = ", id, name_of(node.dtype));
    text += formatted("  {}{}\n", result, spell_node(group, node));
  }
  return text;
}

}  // namespace surefuse::fuse
