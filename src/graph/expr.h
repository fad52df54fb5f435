// Integer expressions, for extents and for index maps.
//
// An expression is a polynomial in a canonical form, so equal sums and products compare equal. There is no
// remainder: `a % b` is written `a - b * (a / b)`, and flattening an unflattened index then cancels by
// itself.
#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace surefuse::graph {

struct Variable {
  enum class Kind : std::uint8_t {
    Symbol,  // a size: the same for a whole call, and never negative
    Axis,    // a coordinate
    Data,    // an index that was read from a tensor
  };
  Kind kind = Kind::Symbol;
  int id = 0;

  auto operator<=>(const Variable&) const = default;
};

class Expr;
struct Compound;

/// A factor of a term: a variable or, if `compound` is set, an operation that is not polynomial.
struct Atom {
  Variable variable;
  std::shared_ptr<const Compound> compound;

  std::strong_ordering operator<=>(const Atom& other) const;
  bool operator==(const Atom& other) const { return std::is_eq(*this <=> other); }
};

struct Term {
  std::vector<Atom> factors;  // sorted; none for the constant term
  std::int64_t coefficient = 1;

  auto operator<=>(const Term&) const = default;
};

class Expr {
 public:
  Expr(std::int64_t constant = 0);
  explicit Expr(Variable variable);
  explicit Expr(Atom atom);
  /// Sorts the terms and adds those that are alike.
  explicit Expr(std::vector<Term> terms);

  static Expr symbol(int id) { return Expr(Variable{Variable::Kind::Symbol, id}); }
  static Expr axis(int id) { return Expr(Variable{Variable::Kind::Axis, id}); }
  static Expr data(int id) { return Expr(Variable{Variable::Kind::Data, id}); }

  const std::vector<Term>& terms() const { return terms_ ? *terms_ : kNoTerms; }
  std::optional<std::int64_t> constant() const;
  /// The variable, if the expression is nothing else.
  std::optional<Variable> variable() const;

  std::strong_ordering operator<=>(const Expr& other) const {
    return terms_ == other.terms_ ? std::strong_ordering::equal : terms() <=> other.terms();
  }
  bool operator==(const Expr& other) const { return terms_ == other.terms_ || terms() == other.terms(); }

 private:
  static const std::vector<Term> kNoTerms;

  // Shapes and indices are copied far more often than they are made. Null for 0.
  std::shared_ptr<const std::vector<Term>> terms_;
};

struct Compound {
  enum class Kind : std::uint8_t { FloorDiv, Min, Max };
  Kind kind;
  Expr left;
  Expr right;

  auto operator<=>(const Compound&) const = default;
};

// These throw an `Error` if a coefficient overflows.
Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator-(const Expr& a);
Expr operator*(const Expr& a, const Expr& b);
Expr product(std::span<const Expr> factors);

/// The divisor is taken to be positive.
Expr floor_div(const Expr& a, const Expr& b);
Expr ceil_div(const Expr& a, const Expr& b);
Expr floor_mod(const Expr& a, const Expr& b);
Expr minimum(const Expr& a, const Expr& b);
Expr maximum(const Expr& a, const Expr& b);
Expr combine(Compound::Kind kind, const Expr& a, const Expr& b);

/// `a / b`, if that is a polynomial.
std::optional<Expr> exact_div(const Expr& a, const Expr& b);

/// Whether the form alone shows that the value is never negative.
bool is_never_negative(const Expr& expr);

Expr substitute(const Expr& expr, const std::function<Expr(Variable)>& replacement);

/// The variables that occur, sorted, each once.
std::vector<Variable> variables_of(const Expr& expr);
bool mentions(const Expr& expr, Variable variable);

/// The value of an expression of symbols alone. A division by zero gives zero; an overflow throws an `Error`.
std::int64_t evaluate(const Expr& expr, std::span<const std::int64_t> symbols);

/// In the syntax of a `.fuse` file: `2 * N + M // 4 - min(N, 3)`.
std::string to_string(const Expr& expr, const std::function<std::string(Variable)>& name);

}  // namespace surefuse::graph
