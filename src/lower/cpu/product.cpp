// Each result is one chain along the depth, which a chunk takes up where the one before left it.
#include "lower/cpu/kernels.h"
#include "lower/cpu/panel.h"

namespace surefuse::lower {
namespace {

using fuse::kColumnAxis;
using fuse::kDepthAxis;
using fuse::kRowAxis;
using Kind = fuse::Node::Kind;

class ProductBuilder : public TileBuilder {
 public:
  ProductBuilder(Context& context, const schedule::CpuProductSchedule& tiling)
      : TileBuilder(context), tiling_(tiling) {}

  LoweredKernel run() {
    const Expr row_tiles = context.schedule.sizes().axis_limits[kRowAxis] <= tiling_.rows
                               ? 1
                               : graph::ceil_div(extent(kRowAxis), tiling_.rows);
    const Expr column_tiles = graph::ceil_div(extent(kColumnAxis), tiling_.columns());
    // Neighbouring blocks share their rows, which so stay in the cache. The tiles' heights are about equal.
    const auto [band, column_tile] = divide(block_index(), column_tiles);
    const auto [batch, row_tile] = divide(band, row_tiles, extent(fuse::kBatchAxis));
    const Expr height =
        graph::ceil_div(graph::ceil_div(extent(kRowAxis), row_tiles), schedule::kCpuRowsMultiple) *
        schedule::kCpuRowsMultiple;
    batch_ = batch;
    first_row_ = named(row_tile * height, fuse::kUnbounded, "first_row");
    first_column_ = column_tile * tiling_.columns();
    rows_ = named(graph::minimum(height, extent(kRowAxis) - first_row_), tiling_.rows + 1, "rows");

    for (std::size_t i = 0; i < products_.size(); ++i)
      sums_.emplace_back(*this, "sums", tiling_.vectors, tiling_.panels * tiling_.rows);
    accumulate();
    store();
    return finish(extent(fuse::kBatchAxis) * row_tiles * column_tiles);
  }

 private:
  Coordinates point(const Expr& row, const Expr& column, const Expr& term) const {
    Coordinates at(context.schedule.tree, indexer);
    at.bind(fuse::kBatchAxis, batch_, false);
    at.bind(kRowAxis, first_row_ + row, false);
    at.bind(kColumnAxis, column, true);
    at.bind(kDepthAxis, term, true);
    return at;
  }

  /// How many pieces of this width hold the columns of the tile.
  Expr pieces(int width) const {
    if (width == tiling_.columns()) return 1;
    return graph::minimum(tiling_.columns() / width,
                          graph::ceil_div(extent(kColumnAxis) - first_column_, width));
  }

  void accumulate() {
    const int depth = tiling_.rights.front().depth;
    const int terms_in_word = tiling_.rights.front().terms_in_word;
    const fuse::Node& left = context.group[context.group[products_.front()].operands[0]];
    const Expr row_stride =
        fuse::linear_coefficient(left.index, {graph::Variable::Kind::Axis, kRowAxis}).value();
    const auto in_right = [&](const Expr& column, const Expr& term) { return point(0, column, term); };
    const auto address_in_left = [&](const Expr& term) {
      const Coordinates at = point(0, 0, term);
      return address(sources.arguments[left.number], Values(context, sources, at).here(left.index));
    };
    if (tiling_.has_no_chunks()) {
      for (std::size_t i = 0; i < products_.size(); ++i)
        sums_[i].set_row_product(address_in_left(0), tiling_.rights[i],
                                 {in_right, first_column_, 0, extent(kDepthAxis)});
      return;
    }
    loop(graph::ceil_div(extent(kDepthAxis), depth), "chunk", [&](const Expr& chunk) {
      const Expr terms = named(graph::minimum(depth, extent(kDepthAxis) - chunk * depth), depth + 1, "terms");
      const auto factor = [&](const Expr& term) {
        const Coordinates at = point(0, 0, chunk * depth + term);
        return Values(context, sources, at).use(context.group[products_.front()].operands[0]);
      };
      const Value is_first = builder.apply(Op::Equal, {value(chunk), value(0)});
      loop(pieces(tiling_.panel_columns()), "across", [&](const Expr& across) {
        const PanelWindow window{in_right, first_column_ + across * tiling_.panel_columns(), chunk * depth,
                                 terms};
        std::optional<Panel> panel;
        for (std::size_t i = 0; i < products_.size(); ++i) {
          if (tiling_.stays_in_registers(i)) {
            sums_[i].add_row_product(across, factor, tiling_.rights[i], window, is_first);
            continue;
          }
          if (!panel) panel.emplace(*this, "panel", tiling_.vectors, depth / terms_in_word);
          panel->fill(tiling_.rights[i], window);
          panel->multiply({address_in_left(chunk * depth), rows_, row_stride,
                           graph::floor_div(terms, terms_in_word), 1, tiling_.rows},
                          sums_[i], across * tiling_.rows, is_first);
        }
      });
    });
  }

  void store() {
    const std::vector<NodeId> stores = context.group.nodes_of(Kind::Store);
    loop(rows_, "row", [&](const Expr& row) {
      loop(pieces(kPanelLanes), "vector", [&](const Expr& piece) {
        const auto [across, vector] =
            tiling_.panels == 1 ? std::pair(Expr(0), piece) : divide(piece, tiling_.vectors);
        const Coordinates at = point(row, first_column_ + piece * kPanelLanes + indexer.lane(kPanelLanes), 0);
        Values values(context, sources, at);
        for (std::size_t i = 0; i < products_.size(); ++i)
          values.define(products_[i], sums_[i].get(across * tiling_.rows + row, vector));
        store_all(values, stores, kPanelLanes);
      });
    });
  }

  const schedule::CpuProductSchedule& tiling_;
  const std::vector<NodeId> products_ = context.group.nodes_of(Kind::Product);
  std::vector<Panel> sums_;
  Expr batch_;
  Expr first_row_;
  Expr first_column_;
  Expr rows_;
};

}  // namespace

LoweredKernel build_cpu_product(const schedule::CpuProductSchedule& product, const plan::Target& target,
                                const plan::MathOptions& math) {
  const Mapping mapping;
  Context context(product.schedule, mapping, target, math);
  context.builder.kernel().multiplier = plan::Multiplier::Fma;
  return ProductBuilder(context, product).run();
}

}  // namespace surefuse::lower
