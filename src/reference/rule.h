// How an elementwise operation acts on cells.
//
// A rule gives the results for certain operands. Nearly every operation is monotonic in each operand between
// -1, -0, +0 and 1, so for uncertain operands it is enough to try their ends, and those of the four that they
// hold. The rules that are not so correct the outcome afterwards.
#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "graph/ops.h"
#include "reference/cell.h"
#include "reference/latitude.h"

namespace surefuse::reference {

/// Those past an operation's arity are ignored.
using Operands = std::array<Cell, 3>;

class Rule {
 public:
  virtual ~Rule() = default;

  Cell apply(const Operands& operands) const;

 protected:
  Rule(int arity, DType operand, DType result);

  /// The results that are allowed for these very operands.
  virtual Cell at(Key a, Key b, Key c) const = 0;

  /// Widens `tried` by what the values between those that were tried can give.
  virtual Cell between(Cell tried, const Operands& operands) const = 0;

  const Coding& operand() const { return operand_; }
  const Coding& result() const { return result_; }

 private:
  struct Samples;
  void sample(const Cell& cell, Samples& samples) const;

  int arity_;
  Coding operand_;
  Coding result_;
  std::array<Key, 4> turning_points_;
};

/// `operand` is the dtype of the first operand. There is none for `Where`, whose operands are not alike.
std::unique_ptr<Rule> make_rule(graph::Op op, int arity, DType operand, DType result, Rounding rounding);

// The families that `make_rule` picks from.
std::unique_ptr<Rule> make_float_rule(graph::Op op, int arity, DType dtype, Rounding rounding);
std::unique_ptr<Rule> make_integer_rule(graph::Op op, int arity, DType operand, DType result);

}  // namespace surefuse::reference
