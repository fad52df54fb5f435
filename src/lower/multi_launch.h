// Many tensors in one launch. An optimizer, a clipping of gradients or a long concatenation runs one kernel
// on hundreds of small tensors. On a GPU each launch would take longer than its work, and on a CPU each would
// have too little of it to share among threads.
#pragma once

#include "lower/lower_program.h"

namespace surefuse::lower {

/// Merges launches of one kernel that do not depend on each other. The merged kernel has the same body, and
/// so gives the same bits: see `ir::Kernel::instances`.
void merge_launches(LoweredProgram& program, const fuse::Call& call, const plan::Target& target,
                    KernelMemo& memo);

}  // namespace surefuse::lower
