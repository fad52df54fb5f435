// Keeps track of what happens before what: barriers, fences, and release and acquire.
#pragma once

#include <array>
#include <memory>

#include "sim/access.h"
#include "sim/checks/clock.h"

namespace surefuse::sim {

struct Block;
struct Grid;

template <class T>
using PerScope = std::array<T, kScopes>;

/// What a thread is ordered after, beyond what the plain barriers of its warp and its block give it.
struct View {
  Clock seen;
  /// What a strong write would release, by the fences so far. Barriers pass this on, since a fence waits for
  /// the thread's writes whichever thread then raises the flag.
  PerScope<Clock> fenced;
  /// What a fence would acquire, by the strong reads so far.
  PerScope<Clock> observed;
  /// The thread's own part of `fenced`, kept as a time so that the lanes of a warp can share one view.
  PerScope<Time> fenced_at{};

  void join(const View& other);
  bool operator==(const View&) const = default;
};

struct WarpOrder {
  PerLane<std::shared_ptr<const View>> views;  ///< Null in kernels that use only plain barriers.
  bool views_changed = false;                  ///< Since the whole warp last met.
  Time synced_at = 0;
  /// A shuffle or a vote publishes no write, but the reads before it are over.
  Time converged_at = 0;
};

struct BlockOrder {
  bool views_changed = false;
  Time synced_at = 0;
};

/// What the latest release sequence on one location offers, and to which block or cluster.
struct Released {
  PerScope<Clock> clocks;
  PerScope<uint32_t> domains{};
};

/// Ends the present moment: all accesses so far are before the time returned.
Time tick(Grid& grid);

/// All that these lanes have done and seen.
View publish(Warp& warp, Mask lanes);
/// What a relaxed arrival at a barrier passes on: only what the lanes have fenced at `scope`.
View publish_fenced(Warp& warp, Mask lanes, Scope scope);
void acquire(Warp& warp, Mask lanes, const View& view);

void order_lanes(Warp& warp, Mask lanes);
/// In cooperative groups one lane acquires for its warp, and tells the others by a shuffle.
void share_acquired(Warp& warp, Mask lanes);
void order_block(Block& block);
void fence(Warp& warp, Mask lanes, Order order, Scope scope);
/// What the lanes have done or seen in one channel is in the other too from now on, for them and for whoever
/// comes after them. So the writer may fence before a barrier, or the reader after it.
void fence_proxy(Warp& warp, Mask lanes, Channel from, Channel to);

/// Whether the access may overlap another such without a race. A volatile store is one only after a fence.
bool is_strong(const Access& access, int lane);
void order_after_read(const Access& access, int lane, Place place);
void order_after_write(const Access& access, int lane, Place place);

}  // namespace surefuse::sim
