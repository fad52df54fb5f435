// Settles how many loops each tensor shares with its consumers. It goes from the stores backwards, since a
// position is relative to the consumers that have loops of their own.
#include <algorithm>

#include "schedule/loop_tree.h"
#include "schedule/manual/draft.h"
#include "support/format.h"

namespace surefuse::schedule {
namespace {

using Kind = fuse::Node::Kind;

// Past this, computing a value again beats keeping it, unless the schedule asks for a cache.
constexpr std::int64_t kMostImpliedBufferBytes = 32 * 1024;

/// The deepest position so far, and what stands in the way of the next.
struct Limit {
  int position = 0;
  std::string reason;

  void lower_to(int deepest, const std::string& why) {
    if (deepest < position) *this = {deepest, why};
  }
};

class Placer {
 public:
  explicit Placer(Draft& draft) : draft_(draft), schedule_(draft.schedule), consumers_(draft.size()) {}

  void run() {
    for (NodeId node = draft_.size() - 1; node >= 0; --node) {
      if (draft_.wishes[node].is_tensor) place(node);
      schedule_.pass_on_consumers(node, consumers_);
    }
  }

 private:
  void place(NodeId node) {
    const Wish& wish = draft_.wishes[node];
    const Kind kind = draft_.node(node).kind;
    if (!wish.has_loops && wish.cache == nullptr) return;
    Placement& placement = schedule_.placements[node];
    placement = {kind == Kind::Store || kind == Kind::Reduce || wish.cache != nullptr, wish.loops};
    if (kind == Kind::Store) return;
    if (wish.cache != nullptr) placement.memory = wish.cache->memory;

    Limit limit = own_limit(node);
    placement.position = limit.position;
    placement.is_stage = placement.is_stage || (kind != Kind::Load && has_loops_to_run(placement));
    if (placement.is_stage) {
      share_with_consumers(node, limit);
      if (kind != Kind::Reduce) check_buffer(node);
    }
    if (wish.request) check_request(node, limit);
  }

  /// Loops of its own, other than a vector that its consumers would compute as well.
  static bool has_loops_to_run(const Placement& placement) {
    return std::any_of(placement.loops.begin() + placement.position, placement.loops.end(),
                       [](const Loop& loop) { return loop.parallel != Parallel::Vectorize; });
  }

  Limit own_limit(NodeId node) const {
    const Wish& wish = draft_.wishes[node];
    Limit limit{static_cast<int>(wish.loops.size())};
    if (wish.request && wish.request->position != kAllLoops) limit.lower_to(wish.request->position, "");
    for (int i = 0; i < limit.position; ++i) {
      if (schedule_.reduces(node, wish.loops[i]) && !draft_.node(node).is_scan())
        limit.lower_to(i, formatted("loop {} is reduced, and the result exists only after it", i));
      stop_before_unrolled(wish.loops[i], i, limit);
    }
    return limit;
  }

  static void stop_before_unrolled(const Loop& loop, int number, Limit& limit) {
    if (loop.parallel != Parallel::Unroll && loop.parallel != Parallel::Vectorize) return;
    limit.lower_to(number, formatted("loop {} is {}", number,
                                     loop.parallel == Parallel::Unroll ? "unrolled" : "vectorized"));
  }

  void share_with_consumers(NodeId node, Limit& limit) {
    Placement& placement = schedule_.placements[node];
    for (const NodeId consumer : consumers_[node]) {
      const Nest& theirs = schedule_.placements[consumer].loops;
      const auto differs =
          std::mismatch(placement.loops.begin(), placement.loops.end(), theirs.begin(), theirs.end(),
                        [](const Loop& a, const Loop& b) { return a.same_as(b); });
      const int common = static_cast<int>(differs.second - theirs.begin());
      if (differs.second != theirs.end()) stop_before_unrolled(*differs.second, common, limit);
      limit.lower_to(common, formatted("{} uses it, and has another loop {}",
                                       schedule_.group.mention(consumer), common));
    }
    for (placement.position = limit.position; !build_loop_tree(schedule_); --placement.position) {
      limit.lower_to(placement.position - 1,
                     formatted("one of its consumers must finish loop {} before another can start",
                               placement.position - 1));
    }
  }

  /// A value that cannot be kept is computed where it is used.
  void check_buffer(NodeId node) {
    const Nest buffered = schedule_.buffered_loops(node);
    std::int64_t bytes = size_of(draft_.node(node).dtype);
    for (const Loop& loop : buffered) {
      if (loop.parallel != Parallel::Block)
        bytes = fuse::saturating_mul(bytes, schedule_.tree[loop.axis].limit);
    }
    const auto stranger = std::find_if(consumers_[node].begin(), consumers_[node].end(),
                                       [&](NodeId consumer) { return !can_read(consumer, buffered); });
    const ScheduleCommand* cache = draft_.wishes[node].cache;
    if (cache == nullptr) {
      schedule_.placements[node].is_stage =
          stranger == consumers_[node].end() && bytes <= kMostImpliedBufferBytes;
    } else if (stranger != consumers_[node].end()) {
      refuse(*cache, formatted("cannot cache '{}': {} uses it, and runs on other blocks or over other axes",
                               cache->tensor, schedule_.group.mention(*stranger)));
    }
  }

  bool can_read(NodeId consumer, const Nest& buffered) const {
    const Nest& theirs = schedule_.placements[consumer].loops;
    return std::all_of(buffered.begin(), buffered.end(), [&](const Loop& loop) {
      if (loop.parallel != Parallel::Block && loop.parallel != Parallel::Cluster)
        return fuse::contains(draft_.roots(theirs), draft_.roots(loop));
      return std::any_of(theirs.begin(), theirs.end(),
                         [&](const Loop& other) { return other.same_as(loop); });
    });
  }

  void check_request(NodeId node, const Limit& limit) const {
    const Request& request = *draft_.wishes[node].request;
    if (limit.position >= request.least || limit.reason.empty()) return;
    refuse(*request.command, formatted("cannot compute {} at position {} of '{}': {}; the deepest position "
                                       "is {}, where best_effort stops",
                                       schedule_.group.mention(node), request.least, request.command->other,
                                       limit.reason, limit.position));
  }

  Draft& draft_;
  Schedule& schedule_;
  std::vector<std::vector<NodeId>> consumers_;
};

}  // namespace

void place_tensors(Draft& draft) { Placer(draft).run(); }

}  // namespace surefuse::schedule
