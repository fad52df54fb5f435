// Where a point inside some loops lies on each axis of the tree, and what must hold for it to be in range.
#pragma once

#include <optional>
#include <vector>

#include "lower/indexer.h"
#include "schedule/axis_tree.h"

namespace surefuse::lower {

/// Loops overshoot where a split leaves a remainder, or where they run to a limit and not to their extent.
struct Guard {
  Expr condition;  // met where it is not negative
  schedule::AxisId axis = 0;
  int assumed_at = 0;  // if not 0: the depth from which a branch or a loop's end has made sure of it
};

class Coordinates {
 public:
  Coordinates(const schedule::AxisTree& tree, Indexer& indexer);

  /// Enters a loop, and works out every axis that this completes.
  void bind(schedule::AxisId axis, const Expr& coordinate, bool may_overshoot);
  /// For an axis that no loop here is derived from, this follows from the logical axes.
  Expr operator[](schedule::AxisId axis) const;
  /// An expression over the axes of the tree, at this point. `data` gives the indices that were read from
  /// memory.
  Expr evaluate(const Expr& expr, const std::function<Expr(int)>& data = {}) const;

  std::vector<Guard>& guards() { return guards_; }
  const std::vector<Guard>& guards() const { return guards_; }
  /// What a value that varies along these logical axes has to check.
  Guards open_guards(fuse::AxisSet axes) const;
  /// The same for the loops over no axis at all, which still overshoot if they are split.
  Guards unit_guards() const;
  /// How far out such a value can be computed without losing a check that was made for it.
  int least_depth(fuse::AxisSet axes) const;

 private:
  const schedule::AxisTree& tree_;
  Indexer& indexer_;
  std::vector<std::optional<Expr>> known_;
  std::vector<Guard> guards_;
};

}  // namespace surefuse::lower
