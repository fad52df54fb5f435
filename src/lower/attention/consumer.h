// A warp's part of a tile of attention: 16 rows, of which each thread has two. The passes are written with
// this.
#pragma once

#include <array>

#include "lower/attention/ends.h"
#include "lower/attention/walk.h"

namespace surefuse::lower {

constexpr double kLog2E = 1.4426950408889634;

/// One for each of a thread's rows.
using ByRow = std::array<Value, 2>;

/// A block of columns, and where its operands are.
struct Block {
  Expr column;
  Slot slot;
};

class RowConsumer {
 public:
  RowConsumer(Walk& walk, const Expr& warp);

  Walk& walk;
  Builder& builder;
  const schedule::AttentionParameters& parameters;

  /// Runs `body` while the rows' operands are in shared memory.
  void with_rows(const std::function<void()>& body);
  /// Counts the span's blocks as taken. The result tells where block n is.
  std::function<Block(const Expr&)> take_blocks(const Span& span);

  Registers fragments(const char* name, int columns, DType dtype = DType::F32);
  DType narrow_dtype() const { return walk.context.group[walk.operand(graph::kQuery)].dtype; }
  /// Starts the products of a resident operand's rows with those of a streamed one.
  void start_scores(const Registers& scores, int operand, const Block& block);
  /// Starts adding the streamed operand's rows, in these weights.
  void start_mixing(const Registers& sums, const Registers& weights, int operand, const Block& block);
  void await_products(int pending, const std::vector<const Registers*>& results);
  void await_stream(int operand, const Block& block);
  void release_stream(int operand, const Block& block);

  /// A pair of neighbouring columns in one of the thread's rows.
  struct Pair {
    int row;
    Expr index;
    Values& values;
  };
  void for_each_pair(int columns, const std::function<void(int row, const Expr& index)>& body);
  void for_each_score(const RowTile& tile, const Block& block, const std::function<void(const Pair&)>& body);

  bool has_cap() const { return !is_constant(graph::kCap, 0); }
  /// Under a soft cap, the tanh of the scaled product. Otherwise the product.
  Value capped(Value product, Values& values);
  /// That becomes the exponent of 2 that it stands for, but for the positive `exponent_factor`.
  Value exponent(Value product, Values& values);
  Value exponent_factor(const RowTile& tile);
  bool has_bias() const { return !is_constant(graph::kBias, 0); }
  /// With dropout.
  Value kept(Value weight, Values& values);
  /// Puts `fill` where the mask hides a score.
  void hide(const RowTile& tile, const Block& block, const Registers& scores, double fill);

  /// Over the four threads of a row.
  Value fold_row(Op op, Value pair);
  void store_matrix(const RowTile& tile, int result, const Registers& sums, int axis, const ByRow& factors);
  void store_numbers(const RowTile& tile, int result, const ByRow& numbers);

 private:
  bool is_constant(int operand, double number) const;
  /// What turns the result of `capped` into a score.
  NodeId score_factor() const { return walk.operand(has_cap() ? graph::kCap : graph::kScale); }
  Expr row_of(const RowTile& tile, int row) const { return tile.row + first_row_ + 8 * row; }

  Indexer& indexer_;
  Expr warp_;
  Expr first_row_;
  Expr in_quad_;
  Registers tiles_taken_;
  Registers blocks_taken_;
  Slot resident_;
};

void consume_forward(RowConsumer& consumer, const RowTile& tile);
void consume_gradient(RowConsumer& consumer, const RowTile& tile);

}  // namespace surefuse::lower
