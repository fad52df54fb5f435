#include "sim/checks/mbarriers.h"

#include "sim/machine.h"
#include "support/format.h"

namespace surefuse::sim {
namespace {

void report_byte_count(Grid& grid, const MemoryBarrier& barrier) {
  const Fault fault{FindingKind::Barrier, barrier.counter, barrier.label, barrier.offset,
                    MemoryBarrier::kBytes};
  grid.findings.report(fault, [&] {
    return formatted(
        "wrong byte count: phase {} of the mbarrier at offset {} of {} expects {} bytes, and {} arrive",
        barrier.phase, barrier.offset, barrier.label->name, barrier.expected_bytes, barrier.arrived_bytes);
  });
}

}  // namespace

void check_byte_counts(const Block& block) {
  for (const auto& [address, barrier] : block.memory_barriers) {
    if (barrier.pending == 0 && barrier.expected_bytes != barrier.arrived_bytes)
      report_byte_count(block.cluster.grid, barrier);
  }
}

void check_no_stray_bytes(Grid& grid, const MemoryBarrier& barrier) {
  if (barrier.arrived_bytes > barrier.expected_bytes) report_byte_count(grid, barrier);
}

void check_no_barrier_under(const Access& access, int lane, Place place) {
  const auto& barriers = place.object->owner->memory_barriers;
  const uint64_t begin = place.object->base + place.offset;
  const auto next = barriers.upper_bound(begin - MemoryBarrier::kBytes);
  if (next == barriers.end() || next->first >= begin + access.size) return;
  access.warp.grid.findings.report(fault_at(FindingKind::Barrier, access, lane, place), [&] {
    return formatted("{} covers the mbarrier at offset {}, which no mbarrier.inval has ended",
                     describe_access(access, place), next->second.offset);
  });
}

}  // namespace surefuse::sim
