#include "schedule/verify.h"

#include <algorithm>

#include "support/error.h"
#include "support/integers.h"

namespace surefuse::schedule {
namespace {

using Kind = fuse::Node::Kind;

class StageVerifier {
 public:
  StageVerifier(const Schedule& schedule, NodeId stage)
      : schedule_(schedule), stage_(stage), node_(schedule.group[stage]), own_(schedule.placements[stage]) {}

  void run(const std::vector<NodeId>& consumers) const {
    check_loops();
    check_position(consumers);
    if (node_.order.is_fixed() && !node_.is_scan()) check_order();
  }

 private:
  void expect(bool holds, const char* what) const {
    if (!holds) internal_error("expected that {} {}", schedule_.group.mention(stage_), what);
  }

  void check_loops() const {
    AxisSet covered = 0;
    for (const Loop& loop : own_.loops) {
      covered |= schedule_.tree[loop.axis].roots;
      if (loop.parallel == Parallel::Vectorize)
        expect(&loop == &own_.loops.back(), "has its vector innermost");
      if (node_.is_scan() && !node_.looks_back() && schedule_.reduces(stage_, loop))
        expect(
            !loop.keeps_iterations_apart() || (loop.parallel == Parallel::Thread && loop.role == Role::Total),
            "is scanned in order");
    }
    expect(fuse::contains(covered, node_.loop_axes()), "has loops over all its axes");
  }

  void check_position(const std::vector<NodeId>& consumers) const {
    expect(own_.position <= std::ssize(own_.loops), "has the loops that it shares");
    if (node_.kind == Kind::Reduce && !node_.is_scan())
      expect(own_.position <= schedule_.first_reduced_loop(stage_), "is used only after its reduced loops");
    for (int i = 0; i < own_.position; ++i) {
      const Loop& loop = own_.loops[i];
      expect(loop.parallel != Parallel::Unroll && loop.parallel != Parallel::Vectorize,
             "shares no unrolled or vectorized loop");
      for (const NodeId consumer : consumers) {
        const Nest& theirs = schedule_.placements[consumer].loops;
        expect(i < std::ssize(theirs) && theirs[i].same_as(loop),
               "shares its outer loops with each consumer");
      }
    }
  }

  /// The elements in one chunk, from a loop over chunks: all that the splits on the way to it left inside.
  std::int64_t chunk_length(AxisId chunks) const {
    const AxisTree& tree = schedule_.tree;
    while (is_part_of_chunks(tree[chunks].source)) chunks = tree[chunks].source;
    const Loop& last = own_.loops.back();
    const bool counts_vectors =
        last.parallel == Parallel::Vectorize && schedule_.reduces(stage_, last) && last.axis < chunks;
    return tree[chunks + 1].limit * (counts_vectors ? tree[last.axis].limit : 1);
  }

  /// Whether every loop that comes from this axis is one over chunks.
  bool is_part_of_chunks(AxisId axis) const {
    return std::all_of(own_.loops.begin(), own_.loops.end(), [&](const Loop& loop) {
      AxisId ancestor = loop.axis;
      while (ancestor > axis) ancestor = schedule_.tree[ancestor].source;
      return ancestor != axis || loop.role == Role::Chunk;
    });
  }

  /// Whether it is the inner part of a loop of steps, whose outer part is outside the lanes. Each lane then
  /// still takes its own elements in order.
  bool is_jammed(const Loop& loop) const {
    const auto outer = std::ranges::find(own_.loops, loop.axis - 1, &Loop::axis);
    return schedule_.tree[loop.axis].kind == Axis::Kind::Inner && outer != own_.loops.end() &&
           &*outer < &loop && !outer->keeps_iterations_apart();
  }

  /// From the outside in: chunks, steps and lanes, as many of each as the order says or the length allows.
  void check_order() const {
    std::int64_t lanes = 1;
    std::int64_t steps = 1;
    bool has_chunks = false;
    for (const Loop& loop : own_.loops) {
      const Axis& axis = schedule_.tree[loop.axis];
      if (!schedule_.is_over_reduced_axis(stage_, loop) || axis.limit == 1) continue;
      if (loop.role == Role::Chunk) {
        expect(lanes == 1 && steps == 1, "has its chunks outermost");
        expect(chunk_length(loop.axis) == node_.order.chunk, "has its planned chunks");
        has_chunks = true;
      } else if (loop.keeps_iterations_apart()) {
        lanes *= axis.limit;
      } else {
        expect(lanes == 1 || is_jammed(loop), "has its steps outside its lanes");
        steps = fuse::saturating_mul(steps, axis.limit);
      }
    }
    const bool fits_in_lanes = steps == 1 && !has_chunks && lanes <= node_.order.lanes;
    expect(is_power_of_two(lanes) && (lanes == node_.order.lanes || fits_in_lanes), "has its planned lanes");
  }

  const Schedule& schedule_;
  NodeId stage_;
  const fuse::Node& node_;
  const Placement& own_;
};

}  // namespace

void verify(const Schedule& schedule) {
  const std::vector<std::vector<NodeId>> consumers = schedule.consumers();
  for (NodeId node = 0; node < std::ssize(consumers); ++node) {
    if (schedule.placements[node].is_stage) StageVerifier(schedule, node).run(consumers[node]);
  }
}

}  // namespace surefuse::schedule
