// Finds the counts that a pipeline got wrong: the bytes of an mbarrier, and the registers of `setmaxnreg`.
#pragma once

namespace surefuse::sim {

struct Cluster;
struct Grid;
struct MemoryBarrier;

/// The cluster can never finish. Reports the counts that its threads wait for in vain.
void explain_stall(Cluster& cluster);

/// The barrier's life ends, so bytes that no phase expected were waited for by nobody.
void check_no_stray_bytes(Grid& grid, const MemoryBarrier& barrier);

}  // namespace surefuse::sim
