#include "graph/expr.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "support/error.h"
#include "support/integers.h"

namespace surefuse::graph {
namespace {

Expr compound(Compound::Kind kind, const Expr& left, const Expr& right) {
  return Expr(Atom{{}, std::make_shared<const Compound>(Compound{kind, left, right})});
}

/// The least integer over -1 does not fit, and the processor would trap.
std::int64_t checked_floor_quotient(std::int64_t a, std::int64_t b) {
  return b == -1 ? checked_mul(a, -1) : floor_quotient(a, b);
}

std::optional<Term> exact_div(const Term& a, const Term& b) {
  const std::int64_t coefficient = checked_floor_quotient(a.coefficient, b.coefficient);
  if (a.coefficient % b.coefficient != 0) return std::nullopt;
  if (!std::includes(a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end()))
    return std::nullopt;
  Term quotient{{}, coefficient};
  std::set_difference(a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end(),
                      std::back_inserter(quotient.factors));
  return quotient;
}

/// The greatest term that divides every term of both.
Term common_factor(const Expr& a, const Expr& b) {
  Term common{b.terms().front().factors, 0};
  for (const Expr* expr : {&a, &b}) {
    for (const Term& term : expr->terms()) {
      std::vector<Atom> shared;
      std::set_intersection(common.factors.begin(), common.factors.end(), term.factors.begin(),
                            term.factors.end(), std::back_inserter(shared));
      common = {std::move(shared), checked_gcd(common.coefficient, term.coefficient)};
    }
  }
  return common;
}

/// Splits `a` into `quotient * b + rest`, with as much in the quotient as the form shows.
std::pair<Expr, Expr> take_multiples(const Expr& a, const Expr& b) {
  const Term& leading =
      *std::max_element(b.terms().begin(), b.terms().end(),
                        [](const Term& x, const Term& y) { return x.factors.size() < y.factors.size(); });
  std::vector<Term> multiples;
  for (const Term& term : a.terms()) {
    if (auto quotient = exact_div(term, leading)) multiples.push_back(std::move(*quotient));
  }
  Expr quotient(std::move(multiples));
  Expr rest = a - quotient * b;
  if (rest.terms().size() > a.terms().size()) return {0, a};
  return {std::move(quotient), std::move(rest)};
}

/// `(x / a + y) / b` is `(x + a * y) / (a * b)`, which keeps divisions from nesting.
std::optional<Expr> merge_divisions(const Expr& numerator, const Expr& divisor) {
  for (const Term& term : numerator.terms()) {
    if (term.coefficient != 1 || term.factors.size() != 1) continue;
    const auto& inner = term.factors.front().compound;
    if (!inner || inner->kind != Compound::Kind::FloorDiv) continue;
    const Expr others = numerator - Expr(term.factors.front());
    return floor_div(inner->left + inner->right * others, inner->right * divisor);
  }
  return std::nullopt;
}

bool is_never_negative(const Atom& atom) {
  if (!atom.compound) return true;
  const bool left = is_never_negative(atom.compound->left);
  switch (atom.compound->kind) {
    case Compound::Kind::FloorDiv: return left;
    case Compound::Kind::Min: return left && is_never_negative(atom.compound->right);
    case Compound::Kind::Max: return left || is_never_negative(atom.compound->right);
  }
  return false;
}

/// Whether `a <= b` shows in the form, if need be after raising each `-(x / c)` or `-min(x, y)` to `-x`.
bool is_at_most(const Expr& a, const Expr& b) {
  const Expr gap = b - a;
  if (is_never_negative(gap)) return true;
  for (const Term& term : gap.terms()) {
    if (term.coefficient > 0 || term.factors.size() != 1 || !term.factors.front().compound) continue;
    const Compound& inner = *term.factors.front().compound;
    const auto holds_with = [&](const Expr& bound) {
      return is_never_negative(gap + term.coefficient * (bound - Expr(term.factors.front())));
    };
    switch (inner.kind) {
      case Compound::Kind::FloorDiv: return is_never_negative(inner.left) && holds_with(inner.left);
      case Compound::Kind::Min: return holds_with(inner.left) || holds_with(inner.right);
      case Compound::Kind::Max: return holds_with(inner.left) && holds_with(inner.right);
    }
  }
  return false;
}

void collect_variables(const Expr& expr, std::vector<Variable>& found) {
  for (const Term& term : expr.terms()) {
    for (const Atom& atom : term.factors) {
      if (!atom.compound) {
        found.push_back(atom.variable);
        continue;
      }
      collect_variables(atom.compound->left, found);
      collect_variables(atom.compound->right, found);
    }
  }
}

std::int64_t evaluate(const Atom& atom, std::span<const std::int64_t> symbols) {
  if (!atom.compound) {
    invariant(atom.variable.kind == Variable::Kind::Symbol, "only sizes are evaluated");
    return symbols[atom.variable.id];
  }
  const std::int64_t left = evaluate(atom.compound->left, symbols);
  const std::int64_t right = evaluate(atom.compound->right, symbols);
  if (atom.compound->kind == Compound::Kind::FloorDiv)
    return right == 0 ? 0 : checked_floor_quotient(left, right);
  return atom.compound->kind == Compound::Kind::Min ? std::min(left, right) : std::max(left, right);
}

using Namer = std::function<std::string(Variable)>;

std::string to_string(const Atom& atom, const Namer& name, bool alone) {
  if (!atom.compound) return name(atom.variable);
  const Compound& inner = *atom.compound;
  if (inner.kind != Compound::Kind::FloorDiv) {
    return formatted("{}({}, {})", inner.kind == Compound::Kind::Min ? "min" : "max",
                     to_string(inner.left, name), to_string(inner.right, name));
  }
  const auto operand = [&](const Expr& expr) {
    return expr.constant() || expr.variable() ? to_string(expr, name) : "(" + to_string(expr, name) + ")";
  };
  const std::string text = operand(inner.left) + " // " + operand(inner.right);
  return alone ? text : "(" + text + ")";
}

}  // namespace

std::strong_ordering Atom::operator<=>(const Atom& other) const {
  if (compound == other.compound) return variable <=> other.variable;
  if (!compound || !other.compound) return (compound != nullptr) <=> (other.compound != nullptr);
  return *compound <=> *other.compound;
}

const std::vector<Term> Expr::kNoTerms;

Expr::Expr(std::int64_t constant) {
  if (constant != 0) terms_ = std::make_shared<const std::vector<Term>>(1, Term{{}, constant});
}

Expr::Expr(Variable variable) : Expr(Atom{variable, nullptr}) {}

Expr::Expr(Atom atom) : terms_(std::make_shared<const std::vector<Term>>(1, Term{{std::move(atom)}, 1})) {}

Expr::Expr(std::vector<Term> terms) {
  std::sort(terms.begin(), terms.end());
  for (std::size_t i = 1; i < terms.size(); ++i) {
    if (terms[i].factors == terms[i - 1].factors)
      terms[i].coefficient = checked_add(std::exchange(terms[i - 1].coefficient, 0), terms[i].coefficient);
  }
  std::erase_if(terms, [](const Term& term) { return term.coefficient == 0; });
  if (!terms.empty()) terms_ = std::make_shared<const std::vector<Term>>(std::move(terms));
}

std::optional<std::int64_t> Expr::constant() const {
  if (!terms_) return 0;
  if (terms_->size() == 1 && terms_->front().factors.empty()) return terms_->front().coefficient;
  return std::nullopt;
}

std::optional<Variable> Expr::variable() const {
  if (terms().size() != 1 || terms_->front().coefficient != 1) return std::nullopt;
  const std::vector<Atom>& factors = terms_->front().factors;
  if (factors.size() != 1 || factors.front().compound) return std::nullopt;
  return factors.front().variable;
}

Expr operator+(const Expr& a, const Expr& b) {
  if (a.terms().empty()) return b;
  if (b.terms().empty()) return a;
  std::vector<Term> terms = a.terms();
  terms.insert(terms.end(), b.terms().begin(), b.terms().end());
  return Expr(std::move(terms));
}

Expr operator-(const Expr& a, const Expr& b) { return a + -b; }

Expr operator-(const Expr& a) { return a * -1; }

Expr operator*(const Expr& a, const Expr& b) {
  if (a.constant() == 1 || b.terms().empty()) return b;
  if (b.constant() == 1 || a.terms().empty()) return a;
  std::vector<Term> terms;
  terms.reserve(a.terms().size() * b.terms().size());
  for (const Term& x : a.terms()) {
    for (const Term& y : b.terms()) {
      Term& term = terms.emplace_back(Term{{}, checked_mul(x.coefficient, y.coefficient)});
      std::merge(x.factors.begin(), x.factors.end(), y.factors.begin(), y.factors.end(),
                 std::back_inserter(term.factors));
    }
  }
  return Expr(std::move(terms));
}

Expr product(std::span<const Expr> factors) {
  Expr result = 1;
  for (const Expr& factor : factors) result = result * factor;
  return result;
}

std::optional<Expr> exact_div(const Expr& a, const Expr& b) {
  if (b == 0) return std::nullopt;
  auto [quotient, rest] = take_multiples(a, b);
  if (rest != 0) return std::nullopt;
  return quotient;
}

Expr floor_div(const Expr& a, const Expr& b) {
  if (b == 0) return 0;
  const auto [quotient, rest] = take_multiples(a, b);
  if (rest == 0) return quotient;
  if (rest.constant() && b.constant()) return quotient + floor_quotient(*rest.constant(), *b.constant());
  if (const Expr common(std::vector{common_factor(rest, b)}); common != 1) {
    const auto numerator = exact_div(rest, common);
    const auto divisor = exact_div(b, common);
    if (numerator && divisor) return quotient + floor_div(*numerator, *divisor);
  }
  if (auto merged = merge_divisions(rest, b)) return quotient + *merged;
  return quotient + compound(Compound::Kind::FloorDiv, rest, b);
}

Expr ceil_div(const Expr& a, const Expr& b) {
  if (auto quotient = exact_div(a, b)) return *quotient;
  return b.constant() ? floor_div(a + b - 1, b) : floor_div(a - 1, b) + 1;
}

Expr floor_mod(const Expr& a, const Expr& b) { return a - b * floor_div(a, b); }

Expr minimum(const Expr& a, const Expr& b) {
  if (is_at_most(a, b)) return a;
  if (is_at_most(b, a)) return b;
  return compound(Compound::Kind::Min, std::min(a, b), std::max(a, b));
}

Expr maximum(const Expr& a, const Expr& b) {
  if (is_at_most(a, b)) return b;
  if (is_at_most(b, a)) return a;
  return compound(Compound::Kind::Max, std::min(a, b), std::max(a, b));
}

Expr combine(Compound::Kind kind, const Expr& a, const Expr& b) {
  if (kind == Compound::Kind::FloorDiv) return floor_div(a, b);
  return kind == Compound::Kind::Min ? minimum(a, b) : maximum(a, b);
}

bool is_never_negative(const Expr& expr) {
  return std::all_of(expr.terms().begin(), expr.terms().end(), [](const Term& term) {
    return term.coefficient > 0 && std::all_of(term.factors.begin(), term.factors.end(),
                                               [](const Atom& atom) { return is_never_negative(atom); });
  });
}

Expr substitute(const Expr& expr, const std::function<Expr(Variable)>& replacement) {
  if (expr.constant()) return expr;
  std::vector<Term> terms;
  for (const Term& term : expr.terms()) {
    Expr value = term.coefficient;
    for (const Atom& atom : term.factors) {
      const Compound* inner = atom.compound.get();
      value = value * (inner != nullptr ? combine(inner->kind, substitute(inner->left, replacement),
                                                  substitute(inner->right, replacement))
                                        : replacement(atom.variable));
    }
    terms.insert(terms.end(), value.terms().begin(), value.terms().end());
  }
  return Expr(std::move(terms));
}

std::vector<Variable> variables_of(const Expr& expr) {
  std::vector<Variable> found;
  collect_variables(expr, found);
  std::sort(found.begin(), found.end());
  found.erase(std::unique(found.begin(), found.end()), found.end());
  return found;
}

bool mentions(const Expr& expr, Variable variable) {
  const std::vector<Variable> found = variables_of(expr);
  return std::binary_search(found.begin(), found.end(), variable);
}

std::int64_t evaluate(const Expr& expr, std::span<const std::int64_t> symbols) {
  std::int64_t sum = 0;
  for (const Term& term : expr.terms()) {
    std::int64_t value = term.coefficient;
    for (const Atom& atom : term.factors) value = checked_mul(value, evaluate(atom, symbols));
    sum = checked_add(sum, value);
  }
  return sum;
}

std::string to_string(const Expr& expr, const Namer& name) {
  if (auto constant = expr.constant()) return std::to_string(*constant);
  std::vector<Term> terms = expr.terms();
  if (terms.front().factors.empty()) std::rotate(terms.begin(), terms.begin() + 1, terms.end());
  std::stable_partition(terms.begin(), terms.end(), [](const Term& term) { return term.coefficient > 0; });
  std::string text;
  for (const Term& term : terms) {
    const bool leading_minus = text.empty() && term.coefficient < 0;
    text += leading_minus ? "-" : text.empty() ? "" : term.coefficient < 0 ? " - " : " + ";
    const std::string magnitude = std::to_string(term.coefficient).substr(term.coefficient < 0 ? 1 : 0);
    std::vector<std::string> factors;
    if (magnitude != "1" || term.factors.empty()) factors.push_back(magnitude);
    const bool alone = factors.empty() && term.factors.size() == 1 && !leading_minus;
    for (const Atom& atom : term.factors) factors.push_back(to_string(atom, name, alone));
    text += join(factors, " * ");
  }
  return text;
}

}  // namespace surefuse::graph
