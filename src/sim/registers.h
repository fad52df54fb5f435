// How a block's warps share the registers of a multiprocessor.
#pragma once

#include <cstdint>

#include "sim/program.h"
#include "sim/ptx/syntax.h"

namespace surefuse::sim {

struct Block;

/// A thread gets its registers in multiples of this.
inline constexpr uint32_t kRegisterGranule = 8;
inline constexpr uint32_t kMostRegisters = 256;

/// The most that each thread can have, if a multiprocessor is to hold so many blocks.
uint32_t register_budget(uint64_t threads, uint64_t blocks = 1);

/// What the assembler gives a kernel that uses `setmaxnreg`. 0 if the kernel's directives leave that open, in
/// which case the assembler drops the instruction.
uint32_t registers_at_entry(const ptx::Function& kernel);

/// `setmaxnreg`, as a collective whose input is the count. It waits until the block has enough to spare.
void set_register_count(Warp& warp, Mask lanes);

/// The block can never finish. Reports the warps that wait for registers.
void check_register_counts(const Block& block);

}  // namespace surefuse::sim
