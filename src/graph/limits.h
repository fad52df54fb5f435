// How large a program may be. Each limit is far above real use, and turns a runaway into a quick refusal.
#pragma once

#include <cstdint>
#include <span>

#include "graph/expr.h"

namespace surefuse::graph {

constexpr int kMaxRank = 32;
constexpr int kMaxOperations = 1'000'000;
constexpr int kMaxNameLength = 1000;
/// Terms and factors in one symbolic size, once its products are multiplied out.
constexpr int kMaxSizeParts = 1000;
/// Elements in one tensor, such that its bytes can be counted in 64 bits.
constexpr std::int64_t kMaxElements = std::int64_t{1} << 59;

void check_rank(std::size_t rank);
void check_complexity(const Expr& size);

/// Checks that no extent is negative, and that the strides of such a tensor are within `kMaxElements`.
void check_extents(std::span<const std::int64_t> extents);

/// Checks that `count` elements, from `start` and `step` apart, lie on an axis of `extent` elements.
void check_slice(std::int64_t start, std::int64_t step, std::int64_t count, std::int64_t extent);

/// The product, refused as soon as it grows past `kMaxSizeParts`.
Expr element_count(std::span<const Expr> extents);

}  // namespace surefuse::graph
