// The passes from a schedule to kernel IR.
#pragma once

#include <vector>

#include "lower/kernel.h"
#include "lower/mapping.h"

namespace surefuse::lower {

/// The arguments that a group still uses. They are its kernel's first parameters, and its symbols the next.
std::vector<int> used_arguments(const fuse::Group& group);

struct LoopNest {
  ir::Kernel kernel;
  std::vector<graph::Expr> divisors;  // see `Indexer::divisors`
};

/// Loops, indices, masks, buffers and folds: all but the barriers.
LoopNest build_loop_nest(const Schedule& schedule, const schedule::LoopTree& loops, const Mapping& mapping,
                         const plan::Target& target, const plan::MathOptions& math);

/// Makes the instruction, for the caller to put in a block.
inline ir::Value add_instruction(ir::Kernel& kernel, ir::Instruction instruction) {
  kernel.instructions.push_back(std::move(instruction));
  return static_cast<ir::Value>(kernel.instructions.size()) - 1;
}

inline ir::Value add_signal(ir::Kernel& kernel, ir::Signal signal) {
  return add_instruction(kernel, {.opcode = ir::Opcode::Signal, .number = static_cast<int>(signal)});
}

/// Separates each write to shared memory from the reads before and after it, as far outside loops as it can.
ir::Kernel insert_barriers(ir::Kernel kernel);

/// Marks the earlier kernels' results that it reads as awaited, which makes it a dependent launch. Returns
/// the other buffers that it only reads, which are the program's inputs.
std::vector<ir::Buffer*> await_earlier_results(ir::Kernel& kernel, const fuse::Group& group);

/// Lets a kernel start while the one before it ends, which hides its launch: one that reads an earlier one's
/// results, and a brief one even after the caller's.
ir::Kernel as_dependent_launch(ir::Kernel kernel, const Schedule& schedule);

/// Throws an `InternalError` unless every instruction is as `ir::Opcode` describes it.
void verify(const ir::Kernel& kernel);

}  // namespace surefuse::lower
