// The barriers of a block and of a cluster. Each is a collective of the whole warp, which then counts as one.
#pragma once

#include "sim/machine.h"

namespace surefuse::sim {

/// An instruction's `Mode::variant`.
enum class BarrierOperation : uint8_t { Sync, Arrive, Count, All, Any };

/// Inputs: the barrier's number, its thread count or 0, and the predicate to reduce.
void arrive_at_block_barrier(Warp& warp, Mask lanes);
void arrive_at_cluster_barrier(Warp& warp, Mask lanes);
void wait_at_cluster_barrier(Warp& warp, Mask lanes);

/// The warp has exited, so barriers no longer wait for it.
void leave_barriers(Warp& warp);

}  // namespace surefuse::sim
