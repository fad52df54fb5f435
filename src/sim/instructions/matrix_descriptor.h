// The operands that `wgmma` reads from shared memory.
#pragma once

#include "sim/instructions/matrix.h"

namespace surefuse::sim {

/// `lines` rows of A or columns of B, from `first_line` on, as the operand's descriptor lays them out.
Factor read_described_factor(Warp& warp, Pc pc, const WarpgroupProduct::Operand& operand, int first_line,
                             int lines, int depth);

}  // namespace surefuse::sim
