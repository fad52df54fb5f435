#include "schedule/nest.h"

#include <algorithm>
#include <bit>

#include "support/error.h"

namespace surefuse::schedule {

Nest::iterator NestEditor::find(AxisId axis) {
  const auto loop =
      std::find_if(nest_.begin(), nest_.end(), [&](const Loop& each) { return each.axis == axis; });
  invariant(loop != nest_.end(), "a primitive is given one of the tensor's loops");
  return loop;
}

std::pair<AxisId, AxisId> NestEditor::replace(AxisId axis, std::pair<AxisId, AxisId> halves) {
  const auto loop = find(axis);
  *loop = {.axis = halves.first, .role = loop->role};
  nest_.insert(loop + 1, {.axis = halves.second, .role = loop->role});
  return halves;
}

AxisId NestEditor::merge(const std::vector<AxisId>& axes) {
  if (axes.empty()) return nest_.insert(nest_.begin(), {tree_.unit(0)})->axis;
  AxisId merged = axes.front();
  for (auto inner = axes.begin() + 1; inner != axes.end(); ++inner) {
    nest_.erase(find(*inner));
    Loop& loop = (*this)[merged];
    merged = tree_.merge(merged, *inner);
    loop = {.axis = merged, .role = loop.role};
  }
  return merged;
}

void NestEditor::reorder(const std::vector<AxisId>& axes) {
  Nest ordered;
  for (const AxisId axis : axes) ordered.push_back((*this)[axis]);
  auto next = ordered.begin();
  for (Loop& loop : nest_) {
    if (std::find(axes.begin(), axes.end(), loop.axis) != axes.end()) loop = *next++;
  }
}

std::vector<AxisId> axes_in(AxisSet axes) {
  std::vector<AxisId> members;
  for (; axes != 0; axes &= axes - 1) members.push_back(std::countr_zero(axes));
  return members;
}

Nest loops_over(AxisSet axes) {
  Nest nest;
  for (const AxisId axis : axes_in(axes)) nest.push_back({axis});
  return nest;
}

}  // namespace surefuse::schedule
