// Loads whose lanes lie at fixed distances from each other, but not as one aligned run: the taps of a pooling
// window, an upsampled row, a flipped one. Lane by lane they would each cost an address, a test and a load.
#pragma once

#include "lower/context.h"

namespace surefuse::lower {

struct WindowLoad {
  int buffer = 0;
  Expr offset;
  Guards conditions;
  bool fills_vectors = false;  // as `fuse::Argument` has it
  int least_depth = 0;
  bool is_wide = false;  // so many taps lie side by side that between them they use all of each vector
};

bool is_in_wide_window(const fuse::Group& group, const fuse::Node& load);

/// Loads the vectors that hold the lanes, and picks those out. On a GPU the vectors are aligned, so that the
/// taps of a window share them. `kNone` if that gains nothing over a plain load or a gather.
Value load_window(Context& context, const WindowLoad& load);

/// As `Indexer::mask`, but on a GPU lanes share a test where the size class shows that they agree.
Value window_mask(Context& context, const Guards& conditions);

}  // namespace surefuse::lower
