#include "fuse/space.h"

#include <algorithm>

namespace surefuse::fuse {

int Space::add_axis(Expr extent) {
  extents_.push_back(std::move(extent));
  parts_.emplace_back();
  return roots_.emplace_back(std::ssize(extents_) - 1);
}

Axes Space::leaves(const Axes& axes) const {
  Axes found;
  for (const int axis : axes) {
    const Axes below = parts_[axis].empty() ? Axes{axis} : leaves(parts_[axis]);
    found.insert(found.end(), below.begin(), below.end());
  }
  return found;
}

Axes Space::leaves(const Embedding& embedding, const std::vector<int>& dimensions) const {
  Axes axes;
  for (const int dimension : dimensions)
    axes.insert(axes.end(), embedding[dimension].begin(), embedding[dimension].end());
  return leaves(axes);
}

Axes Space::other_leaves(const Axes& axes) const {
  Axes others = leaves(roots_);
  for (const int leaf : leaves(axes)) std::erase(others, leaf);
  return others;
}

bool Space::same_set(const Axes& a, const Axes& b) const { return other_leaves(a) == other_leaves(b); }

bool Space::embed(const Context& context, const graph::Shape& shape, const std::vector<int>& dimensions,
                  const Axes& axes, Embedding& embedding) {
  Axes unused = leaves(axes);
  for (auto dimension = dimensions.rbegin(); dimension != dimensions.rend(); ++dimension) {
    Axes& own = embedding[*dimension];
    for (Expr left = shape[*dimension]; !context.equal(left, 1);) {
      if (unused.empty()) return false;
      const int axis = unused.back();
      unused.pop_back();
      if (const auto rest = context.quotient(left, extents_[axis])) {
        own.insert(own.begin(), axis);
        left = *rest;
        continue;
      }
      const auto outer_extent = context.quotient(extents_[axis], left);
      if (!outer_extent || std::ssize(leaves(roots_)) == kMostAxes) return false;
      const int outer = std::ssize(extents_);
      extents_.insert(extents_.end(), {*outer_extent, left});
      parts_.resize(extents_.size());
      parts_[axis] = {outer, outer + 1};
      unused.insert(unused.end(), {outer, outer + 1});
    }
  }
  return unused.empty();
}

}  // namespace surefuse::fuse
