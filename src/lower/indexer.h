// Turns index expressions into IR. Here `Expr::axis(v)` is the IR value v: a loop counter, a part of a
// thread's or block's number, the lane, or an index that was read from memory.
#pragma once

#include <forward_list>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "lower/builder.h"
#include "schedule/size_class.h"

namespace surefuse::lower {

using fuse::Guards;
using graph::Expr;

/// The operands of a load or store, in the form that `ir::Opcode::Load` describes.
struct Address {
  Value offset = kNone;
  Value mask = kNone;
  int lanes = 1;
  int alignment = 1;
};

/// The operands with which `ir::Opcode::Quotient` divides by multiplying.
struct Inverse {
  std::int32_t multiplier = 0;
  std::int32_t shift = 0;
};
Inverse invert(std::int64_t divisor);

class Indexer {
 public:
  Indexer(Builder& builder, const schedule::SizeClass& sizes, bool division_is_slow);

  DType dtype() const { return dtype_; }
  void define_symbol(Value parameter) { symbols_.push_back(parameter); }

  /// The sizes whose `Inverse` the kernel takes as its last parameters.
  const std::vector<Expr>& divisors() const { return divisors_; }

  /// A value that is in [0, `count`).
  Expr variable(Value value, std::int64_t count = fuse::kUnbounded);
  Expr lane(int lanes);
  int lanes_of(const Expr& expr) const;

  fuse::Interval range_of(const Expr& expr) const { return fuse::range_of(expr, ranges_); }
  Expr simplified(const Expr& expr) const;

  /// The quotient and the remainder, over variables of their own. Written out as `a - b * (a / b)` and
  /// multiplied by a stride, a remainder would have terms that overflow before they cancel.
  std::pair<Expr, Expr> divide(const Expr& dividend, const Expr& divisor);
  /// With those variables written out, which shows what the expression depends on.
  Expr expanded(Expr expr) const;
  /// The same for only the divisions of a vector by a factor of its lanes, which leave a pattern in them.
  Expr with_lanes_expanded(Expr expr) const;

  Value value(const Expr& expr);
  /// The same for a scalar offset, whose constant part goes into the access itself.
  Value offset_value(const Expr& offset);

  /// Whether all conditions are met, as a scalar if the lanes must agree; `kNone` if they always are.
  Value mask(const Guards& conditions);
  /// An equal condition that does not mention the lane, if the size class allows one; else the same.
  Expr uniform(const Expr& condition) const;
  /// The conditions that every lane, and that any lane, meets this one. Nothing if it is not linear in the
  /// lane.
  std::optional<std::pair<Expr, Expr>> for_all_and_any_lanes(const Expr& condition) const;

  /// The expression in each of these lanes, unless it has a vector other than the lane's number.
  std::optional<std::vector<Expr>> in_each_lane(const Expr& expr, int lanes) const;

  /// Its first lane, if the expression has consecutive ones and `multiple` divides that.
  std::optional<Expr> start_of_run(const Expr& expr, std::int64_t multiple) const;

  /// An access of at least `lanes`, from a base that is a multiple of `base_alignment` elements.
  Address address(const Expr& offset, Value mask, int base_alignment, int lanes = 1);

  /// Runs `body` with a counter from 0 to `count` - 1.
  void repeat(std::int64_t count, bool unrolled, const std::function<void(const Expr&)>& body);

 private:
  /// `expr` as `rest + step * lane`, where `rest` is a scalar.
  struct AlongLanes {
    Expr rest;
    std::int64_t step = 0;
    int lanes = 1;
  };
  std::optional<AlongLanes> along_lanes(const Expr& expr) const;

  struct Division {
    Expr dividend;
    Expr divisor;
    graph::Variable quotient;
    graph::Variable remainder;

    Expr expanded(Expr expr) const;
  };
  Division add_division(const Expr& dividend, const Expr& divisor);
  /// Puts the dividend back wherever the quotient and the remainder only add up to it.
  Expr rejoined(Expr expr) const;
  bool is_unrolled(const Expr& expr) const;

  /// The terms that are constants once loops are unrolled. None, if they would be without that.
  Expr unrolled_part(const Expr& expr) const;
  Value value(const graph::Atom& atom);
  Value product(graph::Term term);
  std::pair<Value, Value> inverse_of(const Expr& divisor);
  Value floor_quotient(const Expr& numerator, const Expr& divisor);
  void sort_outermost_first(std::vector<Value>& values) const;

  Builder& builder_;
  const schedule::SizeClass& sizes_;
  DType dtype_;
  bool inverts_;
  std::vector<Value> symbols_;
  std::vector<Expr> divisors_;
  std::vector<std::pair<Value, Value>> inverses_;
  std::map<Value, fuse::Interval> intervals_;
  std::forward_list<Division> divisions_;  // each before those whose variables it mentions
  std::set<Value> unrolled_;               // counters, and what follows from them alone
  std::map<int, std::int64_t> symbol_multiples_;
  fuse::Ranges ranges_;
};

}  // namespace surefuse::lower
