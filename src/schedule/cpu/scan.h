// A CPU's scans along contiguous rows. Each step waits for the one before, so a vector cannot follow the row
// there. What comes before and after the scan still does.
#pragma once

#include "schedule/schedule.h"

namespace surefuse::schedule {

/// Computes `piece` elements of the operand as vectors, scans them one by one, and goes on with vectors. The
/// nest ends in the loop over `steps`.
void scan_piece_by_piece(Schedule& schedule, Nest nest, AxisId steps, std::int64_t piece);

/// Transposes squares of the operand, scans a row in each lane, and transposes the results back. The nest
/// ends in the loops over a vector's worth of `rows` and over `steps`.
void scan_transposed(Schedule& schedule, Nest nest, AxisId rows, AxisId steps);

}  // namespace surefuse::schedule
