// The accumulators of a reduction, and what happens to them before, inside and after its loops.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "lower/fold.h"
#include "lower/stage_buffer.h"

namespace surefuse::lower {

class Reduction {
 public:
  Reduction(Context& context, NodeId stage);

  /// Comes before the stage's loop at this depth, or before its innermost work if it has no more loops.
  void open(int depth);
  /// Takes in one element, and returns the new state.
  State step(const Coordinates& at, const State& operands);

  /// Comes after that loop too. Where threads share a scan, each has scanned a piece; this adds what lies
  /// before it.
  void close_piece(int depth, const std::map<NodeId, StageBuffer>& stages);

  using Deliver = std::function<void(NodeId, const Coordinates&, const State&)>;
  /// Comes after that loop. Reductions that fold alike do so together, and share their barriers.
  static void close(std::vector<Reduction*> reductions, int depth, const Coordinates& at,
                    const Deliver& deliver);

 private:
  /// Loops whose iterations are folded together. Chunks make a level of their own, outside the lanes'.
  struct Level {
    int depth = 0;
    Nest apart;  // sequential and reduced, with an accumulator for each iteration
    Nest kept;
    /// As one of `apart`, but folded after the threads, as is the cluster that it stands for on a whole GPU.
    std::optional<Loop> block;
    bool has_steps = false;
    Fold fold;
    std::optional<StageBuffer> accumulators;
  };

  Level make_level(int begin, int end) const;
  Level* level_at(int depth);
  std::vector<ir::Type> accumulator_types(const Level& level) const;
  std::int64_t most_fold_bytes(int depth);
  bool unrolls(const Level& level) const;
  void fold_accumulators(const Level& level) const;
  static State fold_blocks(const std::vector<Reduction*>& reductions, int depth, const Coordinates& at);
  static void close_together(const std::vector<Reduction*>& reductions, int depth, const Coordinates& at,
                             const Deliver& deliver);

  Context& context_;
  NodeId stage_;
  const fuse::Node& node_;
  const Nest& loops_;
  Reducer reducer_;
  std::vector<Level> levels_;  // outermost first
};

}  // namespace surefuse::lower
