#include "fuse/ranges.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "support/integers.h"

namespace surefuse::fuse {
namespace {

using graph::Atom;
using graph::Compound;
using graph::Expr;
using graph::Term;

std::int64_t saturate(std::int64_t value) { return std::clamp(value, -kUnbounded, kUnbounded); }

/// An end that is unbounded stays so.
Interval operator+(Interval a, Interval b) {
  return {std::min(a.low, b.low) == -kUnbounded ? -kUnbounded : saturate(a.low + b.low),
          std::max(a.high, b.high) == kUnbounded ? kUnbounded : saturate(a.high + b.high)};
}

template <class Operation>
Interval over_corners(Interval a, Interval b, Operation operation) {
  const auto [low, high] = std::minmax({operation(a.low, b.low), operation(a.low, b.high),
                                        operation(a.high, b.low), operation(a.high, b.high)});
  return {low, high};
}

Interval operator*(Interval a, Interval b) { return over_corners(a, b, saturating_mul); }

Interval point(std::int64_t value) { return {saturate(value), saturate(value)}; }

Interval range_of(const Atom& atom, const Ranges& ranges) {
  if (!atom.compound) return ranges(atom.variable);
  const Interval left = fuse::range_of(atom.compound->left, ranges);
  const Interval right = fuse::range_of(atom.compound->right, ranges);
  switch (atom.compound->kind) {
    case Compound::Kind::Min: return {std::min(left.low, right.low), std::min(left.high, right.high)};
    case Compound::Kind::Max: {
      const bool is_magnitude = atom.compound->left == -atom.compound->right;
      return {std::max({left.low, right.low, is_magnitude ? 0 : -kUnbounded}),
              std::max(left.high, right.high)};
    }
    case Compound::Kind::FloorDiv: break;
  }
  const Interval divisor{std::max<std::int64_t>(right.low, 1), std::max<std::int64_t>(right.high, 1)};
  Interval quotient = over_corners(left, divisor, floor_quotient);
  if (left.low == -kUnbounded) quotient.low = -kUnbounded;
  if (left.high == kUnbounded) quotient.high = kUnbounded;
  return quotient;
}

bool is_division(const Atom& atom) {
  return atom.compound && atom.compound->kind == Compound::Kind::FloorDiv;
}

/// The dividends and divisors that give this quotient: its own, and `x / a` and `b` for `x / (a * b)`.
std::vector<std::pair<Expr, Expr>> ways_to(const Atom& quotient, const Expr& expr) {
  const Compound& whole = *quotient.compound;
  std::vector<std::pair<Expr, Expr>> ways{{whole.left, whole.right}};
  for (const Term& term : expr.terms()) {
    for (const Atom& finer : term.factors) {
      if (!is_division(finer) || finer == quotient || finer.compound->left != whole.left) continue;
      if (const auto ratio = graph::exact_div(whole.right, finer.compound->right))
        ways.emplace_back(finer, *ratio);
    }
  }
  return ways;
}

/// Finds `m * (a - b * (a / b))` among the terms, whose range is far narrower than that of its parts.
std::optional<Interval> range_with_remainder(const Expr& expr, const Ranges& ranges) {
  for (const Term& term : expr.terms()) {
    for (const Atom& atom : term.factors) {
      if (!is_division(atom)) continue;
      for (const auto& [dividend, divisor] : ways_to(atom, expr)) {
        const Expr multiples = divisor * Expr(atom);
        const auto scale = graph::exact_div(Expr(std::vector{term}), -multiples);
        if (!scale) continue;
        const Expr rest = expr - *scale * (dividend - multiples);
        if (rest.terms().size() + 1 >= expr.terms().size()) continue;
        const Interval remainder{0, (fuse::range_of(divisor, ranges) + point(-1)).high};
        return fuse::range_of(*scale, ranges) * remainder + fuse::range_of(rest, ranges);
      }
    }
  }
  return std::nullopt;
}

/// `(g * a + b) / (g * c)` is `a / c` if `0 <= b < g`. Tries for `g` what each term shares with the divisor.
Expr simplify_division(const Expr& numerator, const Expr& divisor, const Ranges& ranges) {
  const auto below = [&](const Expr& value, const Expr& bound) {
    const Interval range = fuse::range_of(value, ranges);
    return range.low >= 0 && range.high < fuse::range_of(bound, ranges).low;
  };
  if (below(numerator, divisor)) return 0;
  if (divisor.terms().size() != 1) return graph::floor_div(numerator, divisor);
  const Term& whole = divisor.terms().front();
  for (const Term& term : numerator.terms()) {
    Term shared{{}, checked_gcd(term.coefficient, whole.coefficient)};
    std::set_intersection(term.factors.begin(), term.factors.end(), whole.factors.begin(),
                          whole.factors.end(), std::back_inserter(shared.factors));
    const Expr granule(std::vector{shared});
    if (granule == 1) continue;
    Expr quotient;
    for (const Term& other : numerator.terms()) {
      quotient = quotient + graph::exact_div(Expr(std::vector{other}), granule).value_or(0);
    }
    if (below(numerator - quotient * granule, granule)) {
      return simplify(graph::floor_div(quotient, *graph::exact_div(divisor, granule)), ranges);
    }
  }
  return graph::floor_div(numerator, divisor);
}

Expr simplify(const Atom& atom, const Ranges& ranges) {
  if (!atom.compound || is_size(Expr(atom))) return Expr(atom);
  const Compound& inner = *atom.compound;
  const Expr left = fuse::simplify(inner.left, ranges);
  if (inner.kind == Compound::Kind::FloorDiv) return simplify_division(left, inner.right, ranges);
  const Expr right = fuse::simplify(inner.right, ranges);
  const Interval excess = fuse::range_of(left - right, ranges);
  if (excess.low >= 0) return inner.kind == Compound::Kind::Max ? left : right;
  if (excess.high <= 0) return inner.kind == Compound::Kind::Max ? right : left;
  return graph::combine(inner.kind, left, right);
}

}  // namespace

std::int64_t saturating_mul(std::int64_t a, std::int64_t b) {
  std::int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) return (a < 0) == (b < 0) ? kUnbounded : -kUnbounded;
  return saturate(product);
}

Interval range_of(const Expr& expr, const Ranges& ranges) {
  Interval sum = point(0);
  for (const Term& term : expr.terms()) {
    Interval value = point(term.coefficient);
    for (const Atom& atom : term.factors) value = value * range_of(atom, ranges);
    sum = sum + value;
  }
  const Interval narrower = range_with_remainder(expr, ranges).value_or(sum);
  return {std::max(sum.low, narrower.low), std::min(sum.high, narrower.high)};
}

std::int64_t magnitude_of(const Expr& expr, const Ranges& ranges) {
  std::int64_t sum = 0;
  std::int64_t inside = 0;
  for (const Term& term : expr.terms()) {
    std::int64_t value = std::abs(saturate(term.coefficient));
    for (const Atom& atom : term.factors) {
      const Interval range = range_of(atom, ranges);
      value = saturating_mul(value, std::max({-range.low, range.high, std::int64_t{1}}));
      if (!atom.compound) continue;
      inside = std::max(
          {inside, magnitude_of(atom.compound->left, ranges), magnitude_of(atom.compound->right, ranges)});
    }
    sum = saturate(sum + value);
  }
  return std::max(sum, inside);
}

Expr simplify(const Expr& expr, const Ranges& ranges) {
  std::vector<Term> terms;
  for (const Term& term : expr.terms()) {
    if (std::none_of(term.factors.begin(), term.factors.end(),
                     [](const Atom& atom) { return atom.compound; })) {
      terms.push_back(term);
      continue;
    }
    Expr value = term.coefficient;
    for (const Atom& atom : term.factors) value = value * simplify(atom, ranges);
    terms.insert(terms.end(), value.terms().begin(), value.terms().end());
  }
  return Expr(std::move(terms));
}

std::optional<Expr> linear_coefficient(const Expr& expr, graph::Variable variable) {
  std::vector<Term> terms;
  for (Term term : expr.terms()) {
    const auto occurrences = std::erase(term.factors, Atom{variable, nullptr});
    const bool inside = std::any_of(term.factors.begin(), term.factors.end(), [&](const Atom& atom) {
      return atom.compound && graph::mentions(Expr(atom), variable);
    });
    if (inside || occurrences > 1) return std::nullopt;
    if (occurrences == 1) terms.push_back(std::move(term));
  }
  return Expr(std::move(terms));
}

std::int64_t constant_term(const Expr& expr) {
  const bool has_one = !expr.terms().empty() && expr.terms().front().factors.empty();
  return has_one ? expr.terms().front().coefficient : 0;
}

bool is_size(const Expr& expr) {
  const std::vector<graph::Variable> variables = graph::variables_of(expr);
  return variables.empty() || variables.back().kind == graph::Variable::Kind::Symbol;
}

Expr size_factors(const Term& term) {
  Term sizes{term.factors, 1};
  std::erase_if(sizes.factors, [](const Atom& atom) { return !is_size(Expr(atom)); });
  return Expr(std::vector{std::move(sizes)});
}

}  // namespace surefuse::fuse
