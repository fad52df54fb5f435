// Fills a panel from a group's operand, and multiplies rows by it. See schedule/cpu/panel.h.
#pragma once

#include <functional>

#include "lower/tiles/tile_builder.h"
#include "schedule/cpu/panel.h"

namespace surefuse::lower {

using schedule::kPanelLanes;

/// Which part of an operand a panel takes.
struct PanelWindow {
  std::function<Coordinates(const Expr& column, const Expr& term)> point;
  Expr first_column;
  Expr first_term;
  Expr terms;
};

/// A matrix in memory or on the stack, whose elements multiply whole rows of a panel.
struct PanelFactors {
  Value address = kNone;
  Expr rows;
  Expr row_stride;
  Expr words;
  int word_stride = 1;
  std::int64_t most_rows = fuse::kUnbounded;
};

class Panel {
 public:
  /// Declares it in the open block.
  Panel(TileBuilder& tiles, const char* name, int vectors, int words, DType word = DType::F32);

  Value get(const Expr& word, const Expr& vector) const { return words_.get(word * vectors_ + vector); }
  void set(const Expr& word, const Expr& vector, Value value) const {
    words_.set(word * vectors_ + vector, value);
  }
  Value address(const Expr& word = 0, const Expr& vector = 0) const {
    return words_.address(word * vectors_ + vector);
  }

  void fill(const schedule::PanelSource& source, const PanelWindow& window) const;
  /// Adds the product of the factors and this panel to `sums`, from their row `first_row` on.
  void multiply(const PanelFactors& factors, const Panel& sums, const Expr& first_row,
                Value starts_from_zero) const;

  /// For a panel of sums: adds to one of its rows the product of a row of factors
  /// and an operand that is computed in registers. The window holds whole runs of unrolled terms.
  void add_row_product(const Expr& row, const std::function<Value(const Expr& term)>& factor,
                       const schedule::PanelSource& source, const PanelWindow& window,
                       Value starts_from_zero) const;

  /// The same for an operand that is only read, and a window of the whole depth. `factors` is an address.
  void set_row_product(Value factors, const schedule::PanelSource& source, const PanelWindow& window) const;

 private:
  using RowsBody = std::function<void(const Expr& vector, Value address, Value rows)>;
  using WordBody = std::function<void(const Expr& word, int vector, Value value)>;

  static void for_each_word(TileBuilder& tiles, int vectors, const schedule::PanelSource& source,
                            const PanelWindow& window, const WordBody& body);
  void for_each_vector_of_rows(const schedule::PanelSource& source, const schedule::TransposedLoad& load,
                               const PanelWindow& window, const RowsBody& body) const;
  void transpose(const schedule::PanelSource& source, const schedule::TransposedLoad& load,
                 const PanelWindow& window) const;
  /// Of a panel of raw words: the element that a term of the window reads.
  Value element(const schedule::TransposedLoad& load, const Expr& first_term, int term,
                const Expr& vector) const;

  TileBuilder& tiles_;
  int vectors_;
  Registers words_;
};

}  // namespace surefuse::lower
