// Arithmetic on literals and symbolic sizes.
#include <cmath>

#include "graph/functions/sections.h"
#include "graph/limits.h"
#include "support/error.h"

namespace surefuse::graph {
namespace {

/// The algebra of sizes takes a divisor to be positive, so one whose sign is open becomes a requirement.
Expr floor_divide(Builder& builder, const Expr& a, const Expr& b) {
  if (b == 0) fail("the divisor is zero");
  if (is_never_negative(-b)) return floor_div(-a, -b);
  builder.require(0, Requirement::Relation::AtMost, b, "a size that divides another cannot be negative");
  return floor_div(a, b);
}

std::optional<Expr> power(const Expr& base, const Expr& exponent) {
  const std::optional<std::int64_t> count = exponent.constant();
  if (!count || *count < 0 || *count > 64) return std::nullopt;
  return element_count(Shape(*count, base));
}

std::optional<Expr> fold_sizes(Builder& builder, std::string_view function, const Expr& a, const Expr& b) {
  if (function == "add") return a + b;
  if (function == "sub") return a - b;
  if (function == "mul") return a * b;
  if (function == "floor_divide") return floor_divide(builder, a, b);
  if (function == "remainder") return a - b * floor_divide(builder, a, b);
  if (function == "pow") return power(a, b);
  if (function == "min" || function == "minimum") return minimum(a, b);
  if (function == "max" || function == "maximum") return maximum(a, b);
  return std::nullopt;
}

// Only what is correctly rounded is folded, so that a program does not depend on the host's math library.
std::optional<double> fold_reals(std::string_view function, double a, double b) {
  if (function == "add") return a + b;
  if (function == "sub") return a - b;
  if (function == "mul") return a * b;
  if (function == "div") return a / b;
  return std::nullopt;
}

std::optional<Argument> fold_one(std::string_view function, const Argument& x) {
  if (function == "neg" && x.as<Expr>() != nullptr) return -*x.as<Expr>();
  if (function == "neg" && x.number()) return Argument::real(-*x.number());
  if (function == "sqrt" && x.number() >= 0.0) return Argument::real(std::sqrt(*x.number()));
  return std::nullopt;
}

}  // namespace

std::optional<Argument> fold_numbers(Builder& builder, std::string_view function,
                                     std::span<const Argument> arguments) {
  if (arguments.size() < 2) return fold_one(function, arguments.front());
  const Argument& a = arguments[0];
  const Argument& b = arguments[1];
  if (a.as<Expr>() != nullptr && b.as<Expr>() != nullptr) {
    if (const std::optional<Expr> size = fold_sizes(builder, function, *a.as<Expr>(), *b.as<Expr>())) {
      check_complexity(*size);
      return *size;
    }
  }
  if (!a.number() || !b.number()) return std::nullopt;
  const std::optional<double> real = fold_reals(function, *a.number(), *b.number());
  if (!real) return std::nullopt;
  // The sign of a new NaN differs between processors.
  return std::isnan(*real) ? find_named_constant("nan") : Argument::real(*real);
}

}  // namespace surefuse::graph
