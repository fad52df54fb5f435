// Finds pairs of accesses that nothing orders, whatever order the simulator happened to run them in.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "sim/access.h"
#include "sim/checks/clock.h"
#include "sim/checks/racy_reads.h"
#include "support/zeroed.h"

namespace surefuse::sim {

/// An access to one cell of an object by some lanes of one warp.
struct Record {
  WarpId warp;
  Mask lanes;
  Time time;
  Pc pc;
  uint32_t next;
  uint16_t bytes;
  Scope scope;
  Channel channel;
};

/// The accesses to an object that a later one could still race with. Each cell has a list, newest first, for
/// each class of access; the heads of a class that the object never sees take no memory.
struct Shadow {
  enum Class { WeakRead, WeakWrite, StrongRead, StrongWrite, kClasses };

  int cell_bits = 0;  ///< The first access chooses the size of a cell.
  std::array<Zeroed<uint32_t>, kClasses> heads;
  std::vector<Record> records;  ///< Index 0 ends a list.
  uint32_t first_free = 0;
  bool has_dropped_reads = false;
};

/// `changes` says whether a write alters the bytes. For a racy read whose value is to be followed, it returns
/// the write.
const RacingWrite* check_races(const Access& access, int lane, Place place, bool changes);

}  // namespace surefuse::sim
