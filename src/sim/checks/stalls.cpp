#include "sim/checks/stalls.h"

#include "sim/registers.h"
#include "sim/warp.h"
#include "support/format.h"

namespace surefuse::sim {
namespace {

void report_byte_count(Grid& grid, const MemoryBarrier& barrier) {
  const Fault fault{FindingKind::Barrier, barrier.counter, barrier.label, barrier.offset, sizeof(uint64_t)};
  grid.findings.report(fault, [&] {
    return formatted(
        "wrong byte count: phase {} of the mbarrier at offset {} of {} expects {} bytes, and {} arrive",
        barrier.phase, barrier.offset, barrier.label->name, barrier.expected_bytes, barrier.arrived_bytes);
  });
}

void report_register_count(const Warp& warp) {
  const int lane = first_lane(warp.live);
  warp.grid.findings.report({FindingKind::Barrier, spot_of(warp, lane, *warp.at[lane])}, [&] {
    return formatted(
        "setmaxnreg waits for {} registers a thread: this warp has {}, and the others leave it only {} more",
        warp.input(0, lane), warp.register_count, warp.block.free_registers);
  });
}

}  // namespace

void explain_stall(Cluster& cluster) {
  for (const Block& block : cluster.blocks) {
    for (const auto& [address, barrier] : block.memory_barriers) {
      if (barrier.pending == 0 && barrier.expected_bytes != barrier.arrived_bytes)
        report_byte_count(cluster.grid, barrier);
    }
    for (const Warp& warp : block.warps) {
      if (warp.is_parked_at(set_register_count)) report_register_count(warp);
    }
  }
}

void check_no_stray_bytes(Grid& grid, const MemoryBarrier& barrier) {
  if (barrier.arrived_bytes > barrier.expected_bytes) report_byte_count(grid, barrier);
}

}  // namespace surefuse::sim
