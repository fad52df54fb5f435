#include "lower/attention/ends.h"

#include "fuse/attention.h"

namespace surefuse::lower {

using Kind = fuse::Node::Kind;

bool is_constant_operand(const fuse::Group& group, int operand, double number) {
  const fuse::Node& node = group[group[group.nodes_of(Kind::Attention).front()].operands[operand]];
  return node.kind == Kind::Constant && graph::Literal{node.dtype, node.literal}.real() == number;
}

void store_result(TileBuilder& tiles, int result, Value value, const Coordinates& at,
                  const Guards& conditions) {
  const fuse::Group& group = tiles.context.group;
  std::vector<bool> follows(group.nodes.size());
  for (NodeId node = 0; node < std::ssize(follows); ++node) {
    follows[node] = group[node].kind == Kind::Result && group[node].number == result;
    for (const NodeId operand : group[node].operands) follows[node] = follows[node] || follows[operand];
  }
  // The rows that do not exist hold anything, on which nothing may branch.
  Guards exists = at.open_guards(fuse::axis_bit(fuse::kQueryAxis) | fuse::axis_bit(fuse::kKeyAxis));
  exists.insert(exists.end(), conditions.begin(), conditions.end());
  tiles.builder.branch(tiles.indexer.mask(exists), [&] {
    Values values(tiles.context, tiles.sources, at);
    for (NodeId node = 0; node < std::ssize(follows); ++node) {
      if (follows[node] && group[node].kind == Kind::Result) values.define(node, value);
      if (!follows[node] || group[node].kind != Kind::Store) continue;
      const Value stored = values.use(group[node].operands.front());
      tiles.context.store(tiles.sources.arguments[group[node].number],
                          values.address(group[node], {}, tiles.builder.lanes_of(value)), stored);
    }
  });
}

}  // namespace surefuse::lower
