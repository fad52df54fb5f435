// The step of a scan with look-back that turns a block's elements into running totals. See
// schedule/look_back.h.
#pragma once

#include "lower/values.h"

namespace surefuse::lower {

/// Comes once the scan's buffer holds its operand. `at` is inside the block loops.
void scan_segment(Context& context, const Sources& sources, NodeId scan, const Coordinates& at);

}  // namespace surefuse::lower
