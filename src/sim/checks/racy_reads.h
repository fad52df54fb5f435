// A read that races with a write does no harm if its value is dropped. But the write may come long after the
// read, so one run of a launch collects such reads, and the next, which is the same, follows their values.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string_view>
#include <tuple>

#include "sim/checks/clock.h"

namespace surefuse::sim {

struct RacingWrite {
  Spot spot;
  std::string_view advice;
};

struct RacyReads {
  using Read = std::tuple<WarpId, int, Pc, Time, uint32_t, size_t>;  // with the object's label, and the cell

  std::map<Read, RacingWrite> writes;
  /// The labels of the objects that had a racy read after the race check had let one read stand for others.
  std::set<uint32_t> incomplete;
  /// The labels of the objects of which it must keep every read.
  std::set<uint32_t> kept_whole;
  bool are_followed = false;
};

}  // namespace surefuse::sim
