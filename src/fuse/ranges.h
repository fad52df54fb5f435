// Value ranges of index expressions, and the divisions that they show to be unnecessary.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "graph/expr.h"

namespace surefuse::fuse {

/// Stands for "no bound". It is far past any size, and small enough that two of them can be added.
constexpr std::int64_t kUnbounded = std::int64_t{1} << 61;

/// Both ends are included.
struct Interval {
  std::int64_t low = 0;
  std::int64_t high = kUnbounded;
};

using Ranges = std::function<Interval(graph::Variable)>;

std::int64_t saturating_mul(std::int64_t a, std::int64_t b);

Interval range_of(const graph::Expr& expr, const Ranges& ranges);

/// A bound on every partial result of computing the expression, in any order.
std::int64_t magnitude_of(const graph::Expr& expr, const Ranges& ranges);

/// Leaves sizes as they are, so that the result does not depend on their values.
graph::Expr simplify(const graph::Expr& expr, const Ranges& ranges);

/// `c` where `expr` is `c * variable + rest`, and neither `c` nor `rest` mentions the variable.
std::optional<graph::Expr> linear_coefficient(const graph::Expr& expr, graph::Variable variable);

std::int64_t constant_term(const graph::Expr& expr);

/// Whether the expression mentions only symbols, and so has one value for a whole call.
bool is_size(const graph::Expr& expr);

/// The factors of a term that are sizes, without its coefficient.
graph::Expr size_factors(const graph::Term& term);

}  // namespace surefuse::fuse
