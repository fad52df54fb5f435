// A variance in two passes, which stays accurate where the mean dwarfs the spread.
#pragma once

#include <cstdint>

#include "plan/rewriter.h"

namespace surefuse::plan {

/// One float is too coarse a mean to subtract: at a million it is up to 0.03 off. `low` is what it lacks.
struct Mean {
  graph::ValueId high = 0;
  graph::ValueId low = 0;
};

struct Moments {
  Mean mean;
  graph::ValueId m2 = 0;  // the sum of the squared deviations
};

/// Stands in for a `Welford` over `length` elements, a number that `count` holds too. It takes about four
/// instructions an element and two plain sums, against Welford's eight and a division.
Moments moments_in_two_passes(Rewriter& out, const graph::Node& welford, std::int64_t length,
                              graph::ValueId count);

/// Stands in for a `Welford` over parts of `part_count` elements each, from their own moments. The node's
/// operand is their means, and `count` their number.
Moments merge_moments(Rewriter& out, const graph::Node& welford, const Moments& parts,
                      graph::ValueId part_count, graph::ValueId count);

/// `x - mean`, in the given shape.
graph::ValueId deviation(Rewriter& out, graph::ValueId x, const Mean& mean, const graph::Shape& shape);

}  // namespace surefuse::plan
