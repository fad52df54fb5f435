// Horizontal fusion. With few rows, a model's time goes to the latency of each kernel in turn, although some
// do not depend on each other: the projections of queries and of keys, and their rotations.
#pragma once

#include "lower/lower_program.h"

namespace surefuse::lower {

/// In a program with matrix products, makes one launch of two independent neighbours that fit on the GPU
/// together. Each block runs the unchanged body of one of them, and so gives the same bits.
void pair_launches(LoweredProgram& program, const fuse::Call& call, const plan::Target& target,
                   KernelMemo& memo);

}  // namespace surefuse::lower
