#include "lower/sort/sort_builder.h"

namespace surefuse::lower {

using Kind = fuse::Node::Kind;

SortBuilder::SortBuilder(Context& context, const schedule::SortParameters& parameters)
    : TileBuilder(context),
      parameters(parameters),
      operands(context.group[context.group.nodes_of(Kind::Sort).front()].operands) {
  builder.kernel().one_nan = context.math.portable;
  signal(ir::Signal::AwaitDependencies);
  signal(ir::Signal::LaunchDependents);
}

LoweredKernel SortBuilder::finish() {
  return TileBuilder::finish(graph::ceil_div(tiles(), parameters.tiles_per_block));
}

Expr SortBuilder::tiles_in_row() const {
  const Expr& keys = parameters.pass == plan::SortPass::Count ? length() : results();
  return parameters.is_whole_row ? 1 : graph::ceil_div(keys, parameters.tile);
}

SortBuilder::Tile SortBuilder::tile_at(const Expr& number) {
  const auto [row, place] =
      divide(named(number), tiles_in_row(), context.group.extents[fuse::kSortedRowAxis]);
  return {row, place * parameters.tile};
}

Coordinates SortBuilder::point(const Expr& row, int axis, const Expr& position) {
  Coordinates at(context.schedule.tree, indexer);
  at.bind(fuse::kSortedRowAxis, row, false);
  at.bind(axis, named(position), false);
  return at;
}

std::vector<DType> SortBuilder::dtypes_of(std::span<const NodeId> parts) const {
  std::vector<DType> dtypes;
  for (const NodeId part : parts) dtypes.push_back(context.group[part].dtype);
  return dtypes;
}

Key SortBuilder::compute(std::span<const NodeId> parts, const Expr& row, const Expr& element) {
  const Coordinates at = point(row, fuse::kElementAxis, element);
  Values values(context, sources, at);
  Key key;
  for (const NodeId part : parts) key.push_back(values.use(part));
  return key;
}

void SortBuilder::store_results(const Expr& row, const Expr& rank, const Key& key) {
  const fuse::Group& group = context.group;
  const Coordinates at = point(row, fuse::kRankAxis, rank);
  Values values(context, sources, at);
  for (const NodeId result : group.nodes_of(Kind::Result)) values.define(result, key[group[result].number]);
  store_all(values, group.nodes_of(Kind::Store), 1);
}

LoweredKernel build_sort(const schedule::SortSchedule& sort, const plan::Target& target,
                         const plan::MathOptions& math) {
  const Mapping mapping{.threads = sort.parameters.threads};
  Context context(sort.schedule, mapping, target, math);
  return (sort.parameters.is_radix() ? build_radix_sort : build_merge_sort)(context, sort.parameters);
}

}  // namespace surefuse::lower
