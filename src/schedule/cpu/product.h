// How a CPU cuts a kernel of matrix products into tiles. None of it changes a bit.
#pragma once

#include <vector>

#include "schedule/cpu/panel.h"
#include "schedule/schedule.h"

namespace surefuse::schedule {

/// A block keeps the sums of a tile on its stack. For each chunk of the depth it fills a panel from the right
/// operand, and multiplies all its rows by that, reading the left operand in place.
struct CpuProductSchedule {
  Schedule schedule;  // has no loops: lower/cpu/ makes them
  int rows = 0;       // the most in a tile
  int vectors = 0;    // across a panel
  int panels = 0;     // across a tile, for each product
  std::vector<PanelSource> rights;

  int panel_columns() const { return vectors * kPanelLanes; }
  int columns() const { return panels * panel_columns(); }
  /// One row reads a panel once, so one that is computed need not be stored.
  bool stays_in_registers(std::size_t product) const;
  /// Nor need one that is only read, and then nothing limits the depth.
  bool has_no_chunks() const;
};

/// The register tiles of every CPU divide so many rows.
constexpr int kCpuRowsMultiple = 24;

CpuProductSchedule schedule_cpu_product(Group group);

}  // namespace surefuse::schedule
