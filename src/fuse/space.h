// The iteration space that several tasks share. Tasks may divide it into dimensions differently, as across a
// reshape, so its axes are split until each dimension of each task is a run of them.
#pragma once

#include <vector>

#include "fuse/context.h"

namespace surefuse::fuse {

/// Axes to be flattened, outermost first. An axis that was split later still stands for its parts.
using Axes = std::vector<int>;

/// For each dimension of a task, its axes.
using Embedding = std::vector<Axes>;

class Space {
 public:
  int add_axis(Expr extent);
  const Expr& extent(int axis) const { return extents_[axis]; }

  /// With every split axis replaced by its parts.
  Axes leaves(const Axes& axes) const;
  /// The leaves of these dimensions of a task, in order.
  Axes leaves(const Embedding& embedding, const std::vector<int>& dimensions) const;
  /// All leaves but these.
  Axes other_leaves(const Axes& axes) const;
  bool same_set(const Axes& a, const Axes& b) const;

  /// Lays `dimensions` of `shape` over `axes`, so that both flatten alike. Fails if the sizes do not nest, as
  /// with [6, 20] and [8, 15].
  bool embed(const Context& context, const graph::Shape& shape, const std::vector<int>& dimensions,
             const Axes& axes, Embedding& embedding);

 private:
  std::vector<Expr> extents_;
  std::vector<Axes> parts_;
  Axes roots_;
};

}  // namespace surefuse::fuse
