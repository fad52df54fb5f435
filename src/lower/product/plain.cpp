// Portable math asks for one chain of FMAs on every GPU. Where there are no tiles, each thread walks one.
#include "lower/product/pipeline.h"
#include "lower/tiles/tile_builder.h"

namespace surefuse::lower {

LoweredKernel build_plain_product(const Schedule& schedule, const plan::Target& target,
                                  const plan::MathOptions& math) {
  constexpr int kThreads = 256;
  const Mapping mapping{.threads = kThreads};
  Context context(schedule, mapping, target, math);
  TileBuilder tiles(context);
  const fuse::Group& group = context.group;
  const Expr results = group.size_of(fuse::kResultAxes);
  const Expr result = tiles.named(tiles.block_index() * kThreads + tiles.thread_among(0, kThreads));
  tiles.when(results - 1 - result, [&] {
    const auto [row_of_all, column] = tiles.divide(result, group.extents[fuse::kColumnAxis]);
    const auto [batch, row] = tiles.divide(row_of_all, group.extents[fuse::kRowAxis]);
    Coordinates at(schedule.tree, context.indexer);
    at.bind(fuse::kBatchAxis, batch, false);
    at.bind(fuse::kRowAxis, row, false);
    at.bind(fuse::kColumnAxis, column, false);
    // No load may leave the branch.
    for (const int axis : {fuse::kBatchAxis, fuse::kRowAxis, fuse::kColumnAxis})
      at.guards().push_back({0, axis, context.builder.depth()});

    Values finished(context, tiles.sources, at);
    for (const NodeId product : group.nodes_of(fuse::Node::Kind::Product)) {
      const Registers sum(context, "sum", {DType::F32}, 1);
      sum.fill(context.builder.real(DType::F32, 0));
      tiles.loop(group.extents[fuse::kDepthAxis], "term", [&](const Expr& term) {
        Coordinates inside = at;
        inside.bind(fuse::kDepthAxis, term, false);
        Values values(context, tiles.sources, inside);
        const std::vector<NodeId>& factors = group[product].operands;
        sum.set(0,
                context.builder.apply(Op::Fma, {values.use(factors[0]), values.use(factors[1]), sum.get(0)}));
      });
      finished.define(product, sum.get(0));
    }
    tiles.store_all(finished, group.nodes_of(fuse::Node::Kind::Store), 1);
  });
  return tiles.finish(graph::ceil_div(results, kThreads));
}

}  // namespace surefuse::lower
