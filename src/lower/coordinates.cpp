#include "lower/coordinates.h"

#include <algorithm>

#include "support/error.h"

namespace surefuse::lower {

using schedule::Axis;
using schedule::AxisId;

Coordinates::Coordinates(const schedule::AxisTree& tree, Indexer& indexer)
    : tree_(tree), indexer_(indexer), known_(tree.size()) {}

void Coordinates::bind(AxisId id, const Expr& coordinate, bool may_overshoot) {
  const Axis& axis = tree_[id];
  known_[id] = coordinate;
  // Each piece of a dimension of extent 1 is in range only at 0, and a nest may lack the other pieces.
  const bool is_of_unit = axis.roots == 0;
  const Expr extent = is_of_unit ? Expr(1) : axis.extent;
  const Expr condition = indexer_.uniform(indexer_.simplified(extent - 1 - coordinate));
  if ((may_overshoot || is_of_unit) && indexer_.range_of(condition).low < 0)
    guards_.push_back({condition, id});

  if (axis.kind == Axis::Kind::Merged) {
    const auto [outer, inner] = indexer_.divide(coordinate, tree_[axis.partner].extent);
    bind(axis.source, outer, false);
    bind(axis.partner, inner, false);
    // Merged with an axis, such a piece repeats that axis's elements, so its guard counts as theirs.
    for (const AxisId part : {axis.source, axis.partner}) {
      if (tree_[part].roots == 0 && tree_[part].limit > 1 && !is_of_unit)
        guards_.push_back({indexer_.uniform(indexer_.simplified(-*known_[part])), id});
    }
  } else if (axis.kind == Axis::Kind::Shifted) {
    // The source's own guards are the tighter ones.
    std::erase_if(guards_, [&](const Guard& guard) { return guard.axis == id && guard.assumed_at == 0; });
    const Expr unshifted = indexer_.simplified(coordinate - evaluate(axis.shift));
    guards_.push_back({unshifted, id});
    bind(axis.source, unshifted, true);
  } else if (axis.kind == Axis::Kind::Outer || axis.kind == Axis::Kind::Inner) {
    const AxisId outer = axis.kind == Axis::Kind::Outer ? id : id - 1;
    if (!known_[outer] || !known_[outer + 1]) return;
    // Where the whole is in range, so is its outer part.
    const auto drop_guard = [&](AxisId part) {
      return std::erase_if(guards_, [&](const Guard& guard) {
               return guard.axis == part && guard.assumed_at == 0;
             }) > 0;
    };
    const bool outer_overshoots = drop_guard(outer);
    if (is_of_unit) drop_guard(outer + 1);
    bind(axis.source, *known_[outer] * tree_[outer + 1].extent + *known_[outer + 1],
         outer_overshoots || !axis.divides);
  }
}

Expr Coordinates::operator[](AxisId id) const {
  if (known_[id]) return *known_[id];
  const Axis& axis = tree_[id];
  switch (axis.kind) {
    case Axis::Kind::Unit: return 0;
    case Axis::Kind::Outer: return graph::floor_div((*this)[axis.source], tree_[id + 1].extent);
    case Axis::Kind::Inner: return graph::floor_mod((*this)[axis.source], axis.extent);
    case Axis::Kind::Merged: return (*this)[axis.source] * tree_[axis.partner].extent + (*this)[axis.partner];
    case Axis::Kind::Shifted: return (*this)[axis.source] + evaluate(axis.shift);
    case Axis::Kind::Logical: break;
  }
  internal_error("no loop runs over axis {}", id);
}

Expr Coordinates::evaluate(const Expr& expr, const std::function<Expr(int)>& data) const {
  return graph::substitute(expr, [&](graph::Variable variable) {
    if (variable.kind == graph::Variable::Kind::Axis) return (*this)[variable.id];
    return variable.kind == graph::Variable::Kind::Data ? data(variable.id) : Expr(variable);
  });
}

Guards Coordinates::open_guards(fuse::AxisSet axes) const {
  Guards open;
  for (const Guard& guard : guards_) {
    if (guard.assumed_at == 0 && (tree_[guard.axis].roots & axes) != 0) open.push_back(guard.condition);
  }
  return open;
}

Guards Coordinates::unit_guards() const {
  Guards open;
  for (const Guard& guard : guards_) {
    if (guard.assumed_at == 0 && tree_[guard.axis].roots == 0) open.push_back(guard.condition);
  }
  return open;
}

int Coordinates::least_depth(fuse::AxisSet axes) const {
  int depth = 0;
  for (const Guard& guard : guards_) {
    if ((tree_[guard.axis].roots & axes) != 0) depth = std::max(depth, guard.assumed_at);
  }
  return depth;
}

}  // namespace surefuse::lower
