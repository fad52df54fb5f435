#include "sim/barriers.h"

#include <algorithm>

#include "sim/warp.h"
#include "support/format.h"

namespace surefuse::sim {
namespace {

BarrierOperation operation_at(const Warp& warp) {
  return static_cast<BarrierOperation>(warp.at[first_lane(warp.live)]->mode.variant);
}

void reduce_predicates(const std::vector<Warp*>& warps) {
  uint32_t threads = 0;
  uint32_t holding = 0;
  Origin origin = 0;
  for (const Warp* warp : warps) {
    for (int lane : Lanes{warp->live}) {
      ++threads;
      holding += from_bits<bool>(warp->input(2, lane));
      origin = std::max(origin, origin_in(*warp, warp->at[lane]->in[2], lane));
    }
  }
  for (Warp* warp : warps) {
    const BarrierOperation operation = operation_at(*warp);
    const bool verdict = operation == BarrierOperation::All ? holding == threads : holding > 0;
    for (int lane : Lanes{warp->live}) {
      warp->output(0, lane) = operation == BarrierOperation::Count ? holding : verdict;
      set_origin(*warp, warp->at[lane]->out[0], lane, origin);
    }
  }
}

void release_if_complete(Block& block, NamedBarrier& barrier) {
  const bool whole_block = barrier.expected_warps == 0;
  if (barrier.arrived_warps == 0 ||
      barrier.arrived_warps < (whole_block ? block.live_warps : barrier.expected_warps))
    return;
  if (whole_block) {
    for (const Warp& warp : block.warps) check_not_skipped(barrier.first, warp, ~warp.live);
    order_block(block);
  }
  if (!barrier.waiters.empty() && operation_at(*barrier.waiters[0]) >= BarrierOperation::Count) {
    reduce_predicates(barrier.waiters);
  }
  for (Warp* warp : barrier.waiters) {
    if (!whole_block) acquire(*warp, warp->live, barrier.view);
    warp->parked = false;
  }
  barrier = {};
}

void release_if_complete(Cluster& cluster) {
  for (const Block& block : cluster.blocks) {
    for (const Warp& warp : block.warps) {
      if (warp.live != 0 && warp.cluster_arrivals <= cluster.phase) return;
    }
  }
  for (Block& block : cluster.blocks) {
    for (Warp& warp : block.warps) {
      if (warp.live == 0) cluster.arrived.join(publish(warp, kAllLanes));
    }
  }
  ++cluster.phase;
  cluster.completed = cluster.arrived;
  for (Warp* warp : std::exchange(cluster.waiters, {})) {
    warp->parked = false;
    wait_at_cluster_barrier(*warp, warp->live);
  }
}

void refuse(Warp& warp, Spot spot, const std::string& message) {
  warp.grid.findings.report({FindingKind::Barrier, spot}, [&] { return message; });
  halt(warp, Ending::Stuck);
}

}  // namespace

void arrive_at_block_barrier(Warp& warp, Mask lanes) {
  const int leader = first_lane(lanes);
  const Instruction& instruction = *warp.at[leader];
  const Spot spot = spot_of(warp, leader, instruction);
  const auto number = static_cast<uint32_t>(warp.input(0, leader));
  const auto threads = static_cast<uint32_t>(warp.input(1, leader));
  if (number >= Block::kBarriers) return refuse(warp, spot, formatted("there is no barrier {}", number));
  if (threads % kWarpSize != 0)
    return refuse(warp, spot, formatted("{} threads are not a whole number of warps", threads));
  for (int lane : Lanes{lanes}) {
    if (static_cast<uint32_t>(warp.input(0, lane)) != number)
      return refuse(warp, spot, "the lanes of a warp name different barriers");
  }
  NamedBarrier& barrier = warp.block.barriers[number];
  if (barrier.arrived_warps++ == 0) {
    barrier.first = spot;
    barrier.expected_warps = threads / kWarpSize;
  }
  const auto warps_meant = [&](uint32_t warps) { return warps != 0 ? warps : warp.block.warps.size(); };
  if (warps_meant(barrier.expected_warps) != warps_meant(threads / kWarpSize)) {
    return refuse(warp, spot, formatted("two warps give barrier {} different thread counts", number));
  }
  if (barrier.expected_warps != 0) barrier.view.join(publish(warp, kAllLanes));
  if (instruction.aligned && threads == 0) check_same_instruction(warp, spot, barrier.first);
  if (operation_at(warp) != BarrierOperation::Arrive) {
    barrier.waiters.push_back(&warp);
    park(warp);
  }
  release_if_complete(warp.block, barrier);
}

void arrive_at_cluster_barrier(Warp& warp, Mask lanes) {
  const Instruction& instruction = *warp.at[first_lane(lanes)];
  Cluster& cluster = warp.block.cluster;
  if (warp.cluster_arrivals > cluster.phase) {
    return refuse(warp, spot_of(warp, first_lane(lanes), instruction),
                  "a second arrival at the cluster's barrier, with no wait between");
  }
  cluster.arrived.join(instruction.order == Order::Relaxed ? publish_fenced(warp, lanes, Scope::Cluster)
                                                           : publish(warp, kAllLanes));
  ++warp.cluster_arrivals;
  release_if_complete(cluster);
}

void wait_at_cluster_barrier(Warp& warp, Mask lanes) {
  Cluster& cluster = warp.block.cluster;
  // A warp that never arrived waits for itself.
  if (cluster.phase <= warp.cluster_waits) {
    cluster.waiters.push_back(&warp);
    return park(warp);
  }
  warp.block.cluster_waits = std::max(warp.block.cluster_waits, ++warp.cluster_waits);
  acquire(warp, lanes, cluster.completed);
}

void leave_barriers(Warp& warp) {
  Block& block = warp.block;
  --block.live_warps;
  --block.cluster.live_warps;
  for (NamedBarrier& barrier : block.barriers) release_if_complete(block, barrier);
  if (block.cluster.live_warps != 0) release_if_complete(block.cluster);
}

}  // namespace surefuse::sim
