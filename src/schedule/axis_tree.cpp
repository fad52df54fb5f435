#include "schedule/axis_tree.h"

#include <algorithm>

#include "support/integers.h"

namespace surefuse::schedule {
namespace {

std::int64_t divided(std::int64_t limit, std::int64_t by) {
  return limit == kUnbounded ? limit : ceil_quotient(limit, by);
}

}  // namespace

AxisTree::AxisTree(const Group& group, SizeClass sizes) : sizes_(std::move(sizes)) {
  for (int axis = 0; axis < group.rank(); ++axis) {
    axes_.push_back(
        {Axis::Kind::Logical, group.extents[axis], sizes_.axis_limits[axis], fuse::axis_bit(axis)});
  }
}

AxisId AxisTree::add(Axis axis) {
  axis.limit = axis.extent.constant().value_or(axis.limit);
  axes_.push_back(std::move(axis));
  return size() - 1;
}

std::pair<AxisId, AxisId> AxisTree::split(AxisId axis, std::int64_t factor) {
  return add_split(axis, factor, divided(axes_[axis].limit, factor), factor);
}

std::pair<AxisId, AxisId> AxisTree::split_into(AxisId axis, std::int64_t parts) {
  return add_split(axis, graph::ceil_div(axes_[axis].extent, parts), parts,
                   divided(axes_[axis].limit, parts));
}

std::pair<AxisId, AxisId> AxisTree::split_cyclically(AxisId axis, std::int64_t parts) {
  return add_split(axis, graph::minimum(axes_[axis].extent, parts), divided(axes_[axis].limit, parts), parts);
}

std::pair<AxisId, AxisId> AxisTree::add_split(AxisId axis, const Expr& factor, std::int64_t outer_limit,
                                              std::int64_t inner_limit) {
  for (AxisId inner = 0; inner < size(); ++inner) {
    const Axis& known = axes_[inner];
    if (known.kind == Axis::Kind::Inner && known.source == axis && known.extent == factor)
      return {inner - 1, inner};
  }
  const Axis whole = axes_[axis];
  const bool divides = graph::exact_div(whole.extent, factor) ||
                       (factor.constant() && sizes_.multiple_of(whole.extent) % *factor.constant() == 0);
  const Expr count = divides ? graph::floor_div(whole.extent, factor) : graph::ceil_div(whole.extent, factor);
  const AxisId outer = add({Axis::Kind::Outer, count, outer_limit, whole.roots, axis, -1, divides});
  return {outer, add({Axis::Kind::Inner, factor, inner_limit, whole.roots, axis, -1, divides})};
}

AxisId AxisTree::merge(AxisId outer, AxisId inner) {
  for (AxisId axis = 0; axis < size(); ++axis) {
    const Axis& known = axes_[axis];
    if (known.kind == Axis::Kind::Merged && known.source == outer && known.partner == inner) return axis;
  }
  const Axis& a = axes_[outer];
  const Axis& b = axes_[inner];
  return add({Axis::Kind::Merged, a.extent * b.extent, fuse::saturating_mul(a.limit, b.limit),
              a.roots | b.roots, outer, inner});
}

AxisId AxisTree::unit(int number) {
  for (AxisId axis = 0; axis < size(); ++axis) {
    if (axes_[axis].kind == Axis::Kind::Unit && axes_[axis].partner == number) return axis;
  }
  return add({.kind = Axis::Kind::Unit, .extent = 1, .partner = number});
}

AxisId AxisTree::shift(AxisId axis, const Expr& amount, std::int64_t most) {
  const Axis& source = axes_[axis];
  return add({.kind = Axis::Kind::Shifted,
              .extent = source.extent + most,
              .limit = std::min(source.limit + most, kUnbounded),
              .roots = source.roots,
              .source = axis,
              .shift = amount});
}

void AxisTree::bound(AxisId axis, std::int64_t limit) {
  axes_[axis].limit = std::min(axes_[axis].limit, limit);
}

}  // namespace surefuse::schedule
