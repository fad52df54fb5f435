// The axes that loops run over: a group's logical axes, and all that splitting and merging has made of them.
// The same step on the same axis gives the same axis, so two tensors share a loop exactly when its number is
// equal.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "schedule/size_class.h"

namespace surefuse::schedule {

/// An index into an `AxisTree`. The logical axes come first, under their own numbers.
using AxisId = int;

struct Axis {
  enum class Kind : std::uint8_t {
    Logical,
    Unit,   // of extent 1, for a dimension that the group has no axis for
    Outer,  // of a split of `source`; the next axis is the inner one
    Inner,
    Merged,   // of `source` and, inside it, `partner`
    Shifted,  // `source` plus `shift`
  };

  Kind kind = Kind::Logical;
  Expr extent;
  std::int64_t limit = kUnbounded;  // an upper bound of the extent
  AxisSet roots = 0;                // the logical axes that it comes from
  AxisId source = -1;
  AxisId partner = -1;
  bool divides = true;  // a split leaves no remainder
  Expr shift;           // over the logical axes of outer loops
};

class AxisTree {
 public:
  AxisTree(const Group& group, SizeClass sizes);

  const Axis& operator[](AxisId axis) const { return axes_[axis]; }
  int size() const { return static_cast<int>(axes_.size()); }
  const SizeClass& sizes() const { return sizes_; }

  /// The outer and inner axes, the inner one of extent `factor`.
  std::pair<AxisId, AxisId> split(AxisId axis, std::int64_t factor);
  /// The same, with at most `parts` in the outer one.
  std::pair<AxisId, AxisId> split_into(AxisId axis, std::int64_t parts);
  /// The same, with at most `parts` in the inner one.
  std::pair<AxisId, AxisId> split_cyclically(AxisId axis, std::int64_t parts);
  AxisId merge(AxisId outer, AxisId inner);
  AxisId unit(int number);
  /// Starts the axis `amount` early, from 0 to `most`, so that vectors over it can be aligned in memory.
  AxisId shift(AxisId axis, const Expr& amount, std::int64_t most);

  /// Records what the size class says about a product, which is more than it says about its factors.
  void bound(AxisId axis, std::int64_t limit);

 private:
  std::pair<AxisId, AxisId> add_split(AxisId axis, const Expr& factor, std::int64_t outer_limit,
                                      std::int64_t inner_limit);
  AxisId add(Axis axis);

  SizeClass sizes_;
  std::vector<Axis> axes_;
};

}  // namespace surefuse::schedule
