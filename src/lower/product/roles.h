// The warps that multiply tiles, and those that finish and store the results.
#pragma once

#include "lower/product/tiling.h"

namespace surefuse::lower {

/// Multiplies all steps of a tile, and leaves its staged values in shared memory.
void consume_tile(Tiling& tiling, const Tile& tile, const Expr& warp);

/// Takes them through the rest of the epilogue, on `threads` threads that start at `first_thread`.
void finish_tile(Tiling& tiling, const Tile& tile, int first_thread, int threads);

}  // namespace surefuse::lower
