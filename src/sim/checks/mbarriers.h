// Finds misuse of an mbarrier: a wrong count of bytes, and other data in its place.
#pragma once

#include "sim/access.h"

namespace surefuse::sim {

struct Block;
struct Grid;
struct MemoryBarrier;

/// The block can never finish. Reports the barriers that have all their arrivals, and wait only for bytes.
void check_byte_counts(const Block& block);

/// The barrier's life ends, so bytes that no phase expected were waited for by nobody.
void check_no_stray_bytes(Grid& grid, const MemoryBarrier& barrier);

/// For a write to shared memory. A GPU may put the barrier's own bits back over it, at any time before an
/// `mbarrier.inval`.
void check_no_barrier_under(const Access& access, int lane, Place place);

}  // namespace surefuse::sim
