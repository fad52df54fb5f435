#include "graph/limits.h"

#include "support/error.h"

namespace surefuse::graph {
namespace {

std::size_t count_parts(const Expr& size) {
  std::size_t parts = 0;
  for (const Term& term : size.terms()) {
    parts += 1 + term.factors.size();
    for (const Atom& atom : term.factors) {
      if (atom.compound) parts += count_parts(atom.compound->left) + count_parts(atom.compound->right);
    }
  }
  return parts;
}

}  // namespace

void check_rank(std::size_t rank) {
  if (rank > kMaxRank) fail("a tensor may have at most {} axes, but this one has {}", kMaxRank, rank);
}

void check_complexity(const Expr& size) {
  if (count_parts(size) > kMaxSizeParts) {
    fail("a symbolic size may have at most {} terms and factors", kMaxSizeParts);
  }
}

void check_extents(std::span<const std::int64_t> extents) {
  std::int64_t room = kMaxElements;
  for (const std::int64_t extent : extents) {
    if (extent < 0) fail("an extent cannot be negative, but one is {}", extent);
    if (extent > 0) room /= extent;
  }
  if (room == 0) fail("a tensor may have at most 2^59 elements");
}

void check_slice(std::int64_t start, std::int64_t step, std::int64_t count, std::int64_t extent) {
  if (count <= 0) return;
  std::int64_t last = 0;
  const bool overflows =
      __builtin_mul_overflow(step, count - 1, &last) || __builtin_add_overflow(start, last, &last);
  if (overflows || start < 0 || start >= extent || last < 0 || last >= extent) {
    fail("a slice of {} elements from {} with step {} leaves an axis of {}", count, start, step, extent);
  }
}

Expr element_count(std::span<const Expr> extents) {
  Expr count = 1;
  for (const Expr& extent : extents) {
    count = count * extent;
    check_complexity(count);
  }
  return count;
}

}  // namespace surefuse::graph
