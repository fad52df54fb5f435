#include "lower/cpu/panel.h"

#include <algorithm>
#include <cstdlib>

#include "support/integers.h"

namespace surefuse::lower {
namespace {

using schedule::kWordBytes;

// Far enough to hide the latency of memory behind the other rows of a panel.
const std::int64_t kLeastBytesAhead = std::getenv("K_A") ? std::atoi(std::getenv("K_A")) : 512;
constexpr int kMostTileRows = 8;

/// The integer type that holds the bits of a dtype.
DType bits_dtype(DType dtype) {
  if (graph::is_integer(dtype)) return dtype;
  return size_of(dtype) == 1 ? DType::U8 : size_of(dtype) == 2 ? DType::I16 : DType::I32;
}

Value bitcast(Builder& builder, Value value, DType dtype) {
  if (builder.type_of(value).dtype == dtype) return value;
  return builder.apply(Op::Bitcast, dtype, {value}, plan::Accuracy::Portable);
}

Value paired(Builder& builder, Value first, Value second) {
  return builder.effect({.opcode = ir::Opcode::Call,
                         .type = {DType::I32, kPanelLanes},
                         .operands = {builder.splat(first, kPanelLanes), builder.splat(second, kPanelLanes)},
                         .helper = "pair_of"});
}

}  // namespace

Panel::Panel(TileBuilder& tiles, const char* name, int vectors, int words, DType word)
    : tiles_(tiles),
      vectors_(vectors),
      words_(tiles.context, name, {word, kPanelLanes}, std::int64_t{words} * vectors) {}

void Panel::transpose(const schedule::PanelSource& source, const schedule::TransposedLoad& load,
                      const PanelWindow& window) const {
  const fuse::Group& group = tiles_.context.group;
  const fuse::Node& node = group[load.load];
  const Expr& columns = group.extents[source.column_axis];
  const std::int64_t leading = std::ranges::find(load.places, 0) - load.places.begin();

  // Near a row's end, what comes next is the start of the next panel's.
  const Expr in_row = load.elements(group.extents[source.depth_axis]);
  const Expr distance = graph::minimum(
      graph::maximum(load.elements(source.depth), kLeastBytesAhead / size_of(node.dtype)), in_row);
  const Value stays = tiles_.indexer.mask(
      {in_row - 1 - distance - graph::floor_div(window.first_term, load.period) * load.step});
  const Value wrapped = tiles_.value(distance - in_row + vectors_ * kPanelLanes * load.stride);
  const Value ahead = tiles_.builder.where(stays, tiles_.value(distance), wrapped);

  tiles_.loop(vectors_, "vector", [&](const Expr& vector) {
    const Expr column = tiles_.named(graph::minimum(window.first_column + vector * kPanelLanes, columns - 1));
    const Coordinates at = window.point(column, window.first_term + leading);
    const Expr offset = Values(tiles_.context, tiles_.sources, at).here(node.index);
    tiles_.statement(TileOp::TransposeWords, {tiles_.constant(vectors_), address(0, vector),
                                              tiles_.address(tiles_.sources.arguments[node.number], offset),
                                              tiles_.value(load.stride), tiles_.value(columns - column),
                                              tiles_.value(load.elements(window.terms)), ahead});
  });
}

Value Panel::element(const schedule::TransposedLoad& load, const Expr& first_term, int term,
                     const Expr& vector) const {
  Builder& builder = tiles_.builder;
  const DType dtype = tiles_.context.group[load.load].dtype;
  const std::optional<int> place = load.places[term % load.period];
  if (!place) return builder.constant({dtype, 0});
  const Expr byte = tiles_.indexer.simplified(
      (graph::floor_div(first_term + term, load.period) * load.step + *place) * size_of(dtype));
  const Value word = get(graph::floor_div(byte, kWordBytes), vector);
  const Value shift = builder.cast(tiles_.value(8 * graph::floor_mod(byte, kWordBytes)), DType::I32);
  return bitcast(builder, builder.cast(builder.apply(Op::ShiftRight, {word, shift}), bits_dtype(dtype)),
                 dtype);
}

void Panel::fill(const schedule::PanelSource& source, const PanelWindow& window) const {
  if (source.is_copy) return transpose(source, source.transposed.front(), window);
  std::vector<Panel> raw;
  for (const schedule::TransposedLoad& load : source.transposed) {
    const std::int64_t bytes =
        load.elements(source.depth).constant().value_or(0) * size_of(tiles_.context.group[load.load].dtype);
    const auto words = static_cast<int>(round_up(ceil_quotient(bytes, kWordBytes), kPanelLanes));
    raw.emplace_back(tiles_, "words", vectors_, words, DType::I32).transpose(source, load, window);
  }

  const int unrolled = source.unrolled_terms;
  tiles_.loop(
      graph::ceil_div(window.terms, unrolled), "run",
      [&](const Expr& run) {
        tiles_.indexer.repeat(vectors_, true, [&](const Expr& vector) {
          const Expr column = window.first_column + vector * kPanelLanes + tiles_.indexer.lane(kPanelLanes);
          const auto compute = [&](int term) {
            const Coordinates at = window.point(column, window.first_term + run * unrolled + term);
            Values values(tiles_.context, tiles_.sources, at);
            for (std::size_t i = 0; i < raw.size(); ++i)
              values.define(source.transposed[i].load,
                            raw[i].element(source.transposed[i], run * unrolled, term, vector));
            return values.use(source.operand);
          };
          for (int term = 0; term < unrolled; term += source.terms_in_word) {
            const Value first = compute(term);
            set(graph::floor_div(run * unrolled + term, source.terms_in_word), vector,
                source.terms_in_word == 1 ? tiles_.builder.cast(first, DType::F32)
                                          : paired(tiles_.builder, first, compute(term + 1)));
          }
        });
      },
      1, source.depth / unrolled);
}

void Panel::multiply(const PanelFactors& factors, const Panel& sums, const Expr& first_row,
                     Value starts_from_zero) const {
  tiles_.statement(TileOp::MultiplyPanel,
                   {tiles_.constant(vectors_), tiles_.constant(factors.word_stride),
                    tiles_.constant(std::min<std::int64_t>(factors.most_rows, kMostTileRows)),
                    sums.address(first_row), factors.address, tiles_.value(factors.row_stride), address(),
                    tiles_.value(factors.rows), tiles_.value(factors.words), starts_from_zero});
}

}  // namespace surefuse::lower
