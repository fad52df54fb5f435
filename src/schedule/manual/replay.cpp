#include <algorithm>

#include "schedule/manual/draft.h"

namespace surefuse::schedule {
namespace {

class Replay {
 public:
  Replay(const Draft& draft, NodeId tensor, NodeId model, int shared)
      : draft_(draft),
        id_(tensor),
        node_(draft.node(tensor)),
        own_(draft.wishes[tensor]),
        model_(draft.wishes[model].loops),
        shared_(shared == kAllLoops
                    ? model_
                    : Nest(model_.begin(), model_.begin() + std::min<int>(shared, std::ssize(model_)))) {}

  Nest run() const {
    AxisSet taken = 0;
    for (const Loop& loop : model_) {
      const AxisSet tangle = tangled_with(draft_.roots(loop));
      if (takes(tangle)) taken |= tangle;
    }
    Nest loops;
    for (const Loop& loop : model_) {
      if (fuse::contains(taken, draft_.roots(loop))) loops.push_back(adapted(loop));
    }
    for (const Loop& loop : own_.loops) {
      if (!fuse::contains(taken, draft_.roots(loop))) loops.push_back(loop);
    }
    return with_one_vector_last(std::move(loops));
  }

 private:
  /// Merges tie axes together, so their loops come from one side or the other as a whole.
  AxisSet tangled_with(AxisSet axes) const {
    for (AxisSet before = 0; before != axes;) {
      before = axes;
      for (const Nest* nest : {&model_, &own_.loops}) {
        for (const Loop& loop : *nest) axes |= (draft_.roots(loop) & axes) != 0 ? draft_.roots(loop) : 0;
      }
    }
    return axes;
  }

  bool takes(AxisSet tangle) const {
    if (!fuse::contains(draft_.roots(model_), tangle)) return false;
    const AxisSet covered = draft_.roots(own_.loops);
    const AxisSet reduced = fuse::axis_set(node_.reduced) & tangle;
    const bool is_shared = (draft_.roots(shared_) & tangle) != 0;
    const bool has_own_way = (own_.transformed & tangle) != 0;
    if (reduced != 0) return reduced == tangle && !has_own_way && !node_.is_scan();
    const bool can_repeat = node_.kind != fuse::Node::Kind::Reduce && node_.kind != fuse::Node::Kind::Store;
    if (!fuse::contains(covered, tangle)) return can_repeat && is_shared;
    return is_shared || !has_own_way;
  }

  Loop adapted(Loop loop) const {
    if (node_.kind != fuse::Node::Kind::Reduce) return loop;
    // Blocks cannot exchange results, and unrolling separate reductions only adds code.
    const Parallel unwanted = draft_.is_reduced(id_, loop) ? Parallel::Block : Parallel::Unroll;
    if (loop.parallel == unwanted) loop.parallel = Parallel::Serial;
    return loop;
  }

  static Nest with_one_vector_last(Nest loops) {
    const auto vectors = std::stable_partition(
        loops.begin(), loops.end(), [](const Loop& loop) { return loop.parallel != Parallel::Vectorize; });
    if (loops.end() - vectors > 1) vectors->parallel = Parallel::Unroll;
    return loops;
  }

  const Draft& draft_;
  NodeId id_;
  const fuse::Node& node_;
  const Wish& own_;
  const Nest& model_;
  Nest shared_;
};

}  // namespace

void replay(Draft& draft, NodeId tensor, NodeId model, int shared) {
  draft.wishes[tensor].loops = Replay(draft, tensor, model, shared).run();
  draft.wishes[tensor].has_loops = true;
}

}  // namespace surefuse::schedule
