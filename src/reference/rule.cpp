#include "reference/rule.h"

#include <cmath>

namespace surefuse::reference {
namespace {

using graph::Op;

class Comparison final : public Rule {
 public:
  Comparison(Op op, DType dtype) : Rule(2, dtype, DType::Bool), op_(op) {}

 private:
  Key without_zero_sign(Key key) const {
    return graph::is_float(operand().dtype()) && key == kNegativeZero ? 0 : key;
  }

  Cell at(Key a, Key b, Key /*c*/) const override {
    if (operand().is_nan(a) || operand().is_nan(b)) return result().exactly(op_ == Op::NotEqual);
    a = without_zero_sign(a);
    b = without_zero_sign(b);
    if (op_ == Op::Less) return result().exactly(a < b);
    if (op_ == Op::LessEqual) return result().exactly(a <= b);
    return result().exactly((a == b) == (op_ == Op::Equal));
  }

  Cell between(Cell tried, const Operands& operands) const override {
    const Cell& a = operands[0];
    const Cell& b = operands[1];
    const Key shared = std::max(a.low, b.low);
    if (a.has_number() && b.has_number() && shared <= std::min(a.high, b.high))
      tried.include(at(shared, shared, 0));
    return tried;
  }

  Op op_;
};

class Cast final : public Rule {
 public:
  Cast(DType from, DType to) : Rule(1, from, to) {}

 private:
  Cell at(Key a, Key /*b*/, Key /*c*/) const override {
    if (graph::is_float(operand().dtype())) return result().exactly(result().nearest(operand().real(a)));
    return result().exactly(result().key(graph::Literal::of_integer(result().dtype(), a).bits));
  }

  Cell between(Cell tried, const Operands& operands) const override {
    const Cell& a = operands[0];
    if (graph::is_integer(result().dtype()) && !graph::is_float(operand().dtype())) {
      const bool wraps = a.low < result().lowest() || a.high > result().highest();
      return wraps ? result().anything(tried.ideal) : tried;
    }
    if (result().dtype() == DType::F8E4M3) {
      // An end that overflows gives a NaN, which hides the largest numbers.
      if (at(a.high, 0, 0).nan && a.high >= 0) tried.span(result().exactly(result().highest()));
      if (at(a.low, 0, 0).nan && a.low < 0) tried.span(result().exactly(result().lowest()));
    }
    return tried;
  }
};

class Bitcast final : public Rule {
 public:
  Bitcast(DType from, DType to) : Rule(1, from, to) {}

 private:
  Cell at(Key a, Key /*b*/, Key /*c*/) const override {
    const Key key = result().key(operand().literal(a).bits);
    // No rule fixes the sign or the payload of a NaN.
    return operand().is_nan(a) ? result().anything(key) : result().exactly(key);
  }

  Cell between(Cell tried, const Operands& operands) const override {
    const Cell& a = operands[0];
    const auto top_bit = [&](Key key) { return operand().literal(key).bits >> (8 * operand().bytes() - 1); };
    return tried.nan || top_bit(a.low) != top_bit(a.high) ? result().anything(tried.ideal) : tried;
  }
};

}  // namespace

struct Rule::Samples {
  static constexpr int kWidestInFull = 16;

  std::array<Key, kWidestInFull + 2> keys;
  int count = 0;
  bool complete = true;  // the cell allows no other value

  void add(Key key) { keys[count++] = key; }
};

Rule::Rule(int arity, DType operand, DType result)
    : arity_(arity), operand_(operand), result_(result), turning_points_{-1, -1, 0, 1} {
  if (graph::is_float(operand))
    turning_points_ = {operand_.nearest(-1), kNegativeZero, 0, operand_.nearest(1)};
}

inline void Rule::sample(const Cell& cell, Samples& samples) const {
  if (cell.nan) samples.add(operand_.nan());
  if (!cell.has_number()) return;
  samples.add(cell.low);
  if (cell.low == cell.high) return;
  samples.add(cell.high);
  if (cell.ends_only) return;
  // Not so for f32 and f64: between two neighbours there may be a product that is not rounded.
  const bool countable = !graph::is_float(operand_.dtype()) || graph::is_narrow_float(operand_.dtype());
  if (countable && cell.width() <= Samples::kWidestInFull) {
    for (Key key = cell.low + 1; key < cell.high; ++key) samples.add(key);
    return;
  }
  samples.complete = false;
  for (const Key key : turning_points_) {
    if (cell.low < key && key < cell.high) samples.add(key);
  }
}

Cell Rule::apply(const Operands& operands) const {
  Cell outcome = at(operands[0].ideal, operands[1].ideal, operands[2].ideal);
  bool certain = true;
  for (int i = 0; i < arity_; ++i) certain &= operands[i].is_certain();
  if (certain) return outcome;

  std::array<Samples, 3> samples;
  for (int i = 0; i < 3; ++i) i < arity_ ? sample(operands[i], samples[i]) : samples[i].add(0);
  const auto& [a, b, c] = samples;
  const bool complete = a.complete && b.complete && c.complete;
  for (int k = 0; k < c.count; ++k) {
    for (int j = 0; j < b.count; ++j) {
      for (int i = 0; i < a.count; ++i) {
        const Cell tried = at(a.keys[i], b.keys[j], c.keys[k]);
        complete ? outcome.include(tried) : outcome.span(tried);
      }
    }
  }
  return complete ? outcome : between(outcome, operands);
}

std::unique_ptr<Rule> make_rule(Op op, int arity, DType operand, DType result, Rounding rounding) {
  if (graph::is_comparison(op)) return std::make_unique<Comparison>(op, operand);
  if (op == Op::Cast) return std::make_unique<Cast>(operand, result);
  if (op == Op::Bitcast) return std::make_unique<Bitcast>(operand, result);
  if (graph::is_float(operand)) return make_float_rule(op, arity, operand, rounding);
  return make_integer_rule(op, arity, operand, result);
}

}  // namespace surefuse::reference
