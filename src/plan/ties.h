// Axes are tied if the program makes them equally long, whatever its sizes.
#pragma once

#include <functional>
#include <vector>

#include "plan/axis_flow.h"

namespace surefuse::plan {

/// Calls `visit(operand, its axis, the result's axis)` for each pair of axes that the node ties. An extent of
/// 1 ties nothing, since it may be broadcast.
void for_each_tie(const graph::Program& program, const graph::Node& node,
                  const std::function<void(graph::ValueId, Axes, Axes)>& visit);

/// All the axes of a program, in disjoint sets of those that are tied. A first axis also stays in its set
/// when it is flattened with later ones, or split.
class TiedAxes {
 public:
  explicit TiedAxes(const graph::Program& program);

  int set_of(graph::ValueId value, int axis);

 private:
  std::vector<int> starts_;  // where the axes of each node are in `parents_`
  std::vector<int> parents_;
};

}  // namespace surefuse::plan
