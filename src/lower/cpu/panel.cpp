#include "lower/cpu/panel.h"

#include <algorithm>

#include "support/integers.h"

namespace surefuse::lower {
namespace {

using schedule::kWordBytes;

// Far enough to hide the latency of memory behind the other rows of a panel.
constexpr std::int64_t kLeastBytesAhead = 384;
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

Value call(Builder& builder, const char* helper, std::vector<Value> operands) {
  const ir::Type type = builder.type_of(operands.front());
  return builder.effect(
      {.opcode = ir::Opcode::Call, .type = type, .operands = std::move(operands), .helper = helper});
}

/// The word that starts at a term.
Value word_at(Builder& builder, int terms_in_word, const std::function<Value(int)>& term) {
  return terms_in_word == 1 ? term(0) : call(builder, "pair_of", {term(0), term(1)});
}

std::int64_t leading_term(const schedule::TransposedLoad& load) {
  return std::ranges::find(load.places, 0) - load.places.begin();
}

}  // namespace

Panel::Panel(TileBuilder& tiles, const char* name, int vectors, int words, DType word)
    : tiles_(tiles),
      vectors_(vectors),
      words_(tiles.context, name, {word, kPanelLanes}, std::int64_t{words} * vectors) {}

void Panel::for_each_vector_of_rows(const schedule::PanelSource& source, const schedule::TransposedLoad& load,
                                    const PanelWindow& window, const RowsBody& body) const {
  const fuse::Node& node = tiles_.context.group[load.load];
  const Expr& columns = tiles_.context.group.extents[source.column_axis];
  tiles_.loop(vectors_, "vector", [&](const Expr& vector) {
    const Expr column = tiles_.named(graph::minimum(window.first_column + vector * kPanelLanes, columns - 1));
    const Coordinates at = window.point(column, window.first_term + leading_term(load));
    const Expr offset = Values(tiles_.context, tiles_.sources, at).here(node.index);
    body(vector, tiles_.address(tiles_.sources.arguments[node.number], offset),
         tiles_.value(columns - column));
  });
}

void Panel::transpose(const schedule::PanelSource& source, const schedule::TransposedLoad& load,
                      const PanelWindow& window) const {
  const fuse::Group& group = tiles_.context.group;
  const fuse::Node& node = group[load.load];

  // Near a row's end, what comes next is the start of the next panel's.
  const Expr in_row = load.elements(group.extents[source.depth_axis]);
  const Expr distance = graph::minimum(
      graph::maximum(load.elements(source.depth), kLeastBytesAhead / size_of(node.dtype)), in_row);
  const Value stays = tiles_.indexer.mask(
      {in_row - 1 - distance - graph::floor_div(window.first_term, load.period) * load.step});
  const Value wrapped = tiles_.value(distance - in_row + vectors_ * kPanelLanes * load.stride);
  const Value ahead = tiles_.builder.where(stays, tiles_.value(distance), wrapped);

  for_each_vector_of_rows(source, load, window, [&](const Expr& vector, Value from, Value rows) {
    tiles_.statement(TileOp::TransposeWords,
                     {tiles_.constant(vectors_), address(0, vector), from, tiles_.value(load.stride), rows,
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

void Panel::for_each_word(TileBuilder& tiles, int vectors, const schedule::PanelSource& source,
                          const PanelWindow& window, const WordBody& body) {
  Builder& builder = tiles.builder;
  std::vector<Panel> raw;
  for (const schedule::TransposedLoad& load : source.transposed) {
    if (load.twin) {
      raw.push_back(raw[*load.twin]);
      continue;
    }
    const std::int64_t bytes =
        load.elements(source.depth).constant().value_or(0) * size_of(tiles.context.group[load.load].dtype);
    const auto words = static_cast<int>(round_up(ceil_quotient(bytes, kWordBytes), kPanelLanes));
    raw.emplace_back(tiles, "words", vectors, words, DType::I32).transpose(source, load, window);
  }

  const int unrolled = source.unrolled_terms;
  const auto take_run = [&](const Expr& run) {
    const auto compute = [&](int term, int vector) {
      const Expr column = window.first_column + vector * kPanelLanes + tiles.indexer.lane(kPanelLanes);
      const Coordinates at = window.point(column, window.first_term + run * unrolled + term);
      Values values(tiles.context, tiles.sources, at);
      for (std::size_t i = 0; i < raw.size(); ++i)
        values.define(source.transposed[i].load,
                      raw[i].element(source.transposed[i], run * unrolled, term, vector));
      return builder.splat(builder.cast(values.use(source.operand), DType::F32), kPanelLanes);
    };
    for (int term = 0; term < unrolled; term += source.terms_in_word) {
      for (int vector = 0; vector < vectors; ++vector) {
        const Value word =
            word_at(builder, source.terms_in_word, [&](int i) { return compute(term + i, vector); });
        body(graph::floor_div(run * unrolled + term, source.terms_in_word), vector, word);
      }
    }
  };
  tiles.loop(graph::ceil_div(window.terms, unrolled), "run", take_run, 1, source.depth / unrolled);
}

void Panel::fill(const schedule::PanelSource& source, const PanelWindow& window) const {
  if (source.is_copy) return transpose(source, source.transposed.front(), window);
  for_each_word(tiles_, vectors_, source, window,
                [&](const Expr& word, int vector, Value value) { set(word, vector, value); });
}

void Panel::add_row_product(const Expr& row, const std::function<Value(const Expr& term)>& factor,
                            const schedule::PanelSource& source, const PanelWindow& window,
                            Value starts_from_zero) const {
  Builder& builder = tiles_.builder;
  std::vector<Registers> sums;
  for (int vector = 0; vector < vectors_; ++vector) {
    sums.emplace_back(tiles_.context, "sum", ir::Type{DType::F32, kPanelLanes}, 1)
        .set(0, builder.where(starts_from_zero, builder.real(DType::F32, 0), get(row, vector)));
  }
  Value left = kNone;
  for_each_word(tiles_, vectors_, source, window, [&](const Expr& word, int vector, Value right) {
    if (vector == 0) {
      const auto term = [&](int i) {
        return builder.cast(factor(word * source.terms_in_word + i), DType::F32);
      };
      left = builder.splat(word_at(builder, source.terms_in_word, term), kPanelLanes);
    }
    const Value sum = sums[vector].get(0);
    sums[vector].set(0, source.terms_in_word == 1 ? builder.apply(Op::Fma, {right, left, sum})
                                                  : call(builder, "add_pairs", {sum, left, right}));
  });
  for (int vector = 0; vector < vectors_; ++vector) set(row, vector, sums[vector].get(0));
}

void Panel::set_row_product(Value factors, const schedule::PanelSource& source,
                            const PanelWindow& window) const {
  const schedule::TransposedLoad& load = source.transposed.front();
  for_each_vector_of_rows(source, load, window, [&](const Expr& vector, Value from, Value rows) {
    tiles_.statement(TileOp::MultiplyRow,
                     {tiles_.constant(kLeastBytesAhead), address(0, vector), factors, from,
                      tiles_.value(load.stride), rows, tiles_.value(window.terms)});
  });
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
