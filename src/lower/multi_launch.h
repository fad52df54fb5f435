// Many tensors in one launch. An optimizer, a clipping of gradients or a long concatenation runs one kernel
// on hundreds of small tensors, and on a GPU each launch would take longer than its work.
#pragma once

#include "lower/lower_program.h"

namespace surefuse::lower {

/// Merges launches of one kernel that do not depend on each other. The merged kernel has the same body, and
/// so gives the same bits: see `ir::Kernel::instances`.
void merge_launches(LoweredProgram& program, const fuse::Call& call, KernelMemo& memo);

}  // namespace surefuse::lower
