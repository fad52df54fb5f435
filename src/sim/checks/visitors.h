// A block's shared memory lasts only while the block runs, so another block's access to it must be ordered
// after its start and before its end.
#pragma once

#include "sim/access.h"
#include "sim/checks/clock.h"

namespace surefuse::sim {

struct Block;

/// A warp's latest access to the shared memory of another block.
struct Visitor {
  Spot spot;
  Time time = 0;
  uint32_t cluster_arrivals = 0;
  const Label* label = nullptr;
  int64_t offset = 0;
  uint32_t size = 0;
};

void check_visit(const Access& access, int lane, Place place);
/// The block's end must then be ordered after this access. `check_visit` does it for plain ones.
void remember_visit(const Access& access, int lane, Place place);
void check_visitors_left(Block& block);

}  // namespace surefuse::sim
