// A tensor's loops, and the primitives that change them. Hand-written and automatic schedules both use these.
#pragma once

#include <cstdint>
#include <vector>

#include "schedule/axis_tree.h"
#include "surefuse/schedule.h"

namespace surefuse::schedule {

/// What a loop means to a reduction whose axes it runs over. See `plan::Order`.
enum class Role : std::uint8_t {
  Step,   // its iterations accumulate in turn
  Lane,   // each accumulates apart, and they fold by halving; so does any loop that runs in parallel
  Chunk,  // as `Lane`, but folded only after all the lanes inside it
  Total,  // as `Step`, but of what the loops inside it fold to
};

/// The widest vector.
constexpr std::int64_t kMostLanes = 64;

struct Loop {
  AxisId axis = 0;
  Parallel parallel = Parallel::Serial;
  Role role = Role::Step;
  int unroll = 1;                          // how many iterations of a serial loop are issued together
  Parallel stands_for = Parallel::Serial;  // what it was, if the target lacks that

  bool is_sequential() const { return parallel == Parallel::Serial || parallel == Parallel::Unroll; }
  bool takes_folded_results() const { return role == Role::Chunk || role == Role::Total; }
  /// Whether a reduction over it has an accumulator for each iteration.
  bool keeps_iterations_apart() const {
    return !is_sequential() || role == Role::Lane || role == Role::Chunk;
  }
  /// Whether two tensors can share it.
  bool same_as(const Loop& other) const { return axis == other.axis && parallel == other.parallel; }
};

/// Outermost first.
using Nest = std::vector<Loop>;

class NestEditor {
 public:
  NestEditor(AxisTree& tree, Nest& nest) : tree_(tree), nest_(nest) {}

  std::pair<AxisId, AxisId> split(AxisId axis, std::int64_t factor) {
    return replace(axis, tree_.split(axis, factor));
  }
  std::pair<AxisId, AxisId> split_into(AxisId axis, std::int64_t parts) {
    return replace(axis, tree_.split_into(axis, parts));
  }

  std::pair<AxisId, AxisId> split_cyclically(AxisId axis, std::int64_t parts) {
    return replace(axis, tree_.split_cyclically(axis, parts));
  }

  AxisId shift(AxisId axis, const Expr& amount, std::int64_t most) {
    Loop& loop = (*this)[axis];
    return loop.axis = tree_.shift(axis, amount, most);
  }

  /// One loop for all of these, in the place of the first. For none, a new outermost loop of one iteration.
  AxisId merge(const std::vector<AxisId>& axes);
  /// Puts these loops in this order, in the places that they had between them.
  void reorder(const std::vector<AxisId>& axes);
  void parallelize(AxisId axis, Parallel parallel) { (*this)[axis].parallel = parallel; }
  /// Has a reduction keep the loop's iterations apart, and fold them afterwards.
  void rfactor(AxisId axis, Role role) { (*this)[axis].role = role; }

  Loop& operator[](AxisId axis) { return *find(axis); }

 private:
  Nest::iterator find(AxisId axis);
  std::pair<AxisId, AxisId> replace(AxisId axis, std::pair<AxisId, AxisId> halves);

  AxisTree& tree_;
  Nest& nest_;
};

/// One serial loop for each of these logical axes.
Nest loops_over(AxisSet axes);

/// The members of a set, in order.
std::vector<AxisId> axes_in(AxisSet axes);

}  // namespace surefuse::schedule
