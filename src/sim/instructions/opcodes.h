// The instruction set, one table for each family.
#pragma once

#include <span>
#include <string_view>

#include "sim/decode/decoder.h"

namespace surefuse::sim {

struct Opcode {
  std::string_view name;
  void (*decode)(Decoder&);
};

using Opcodes = std::span<const Opcode>;

// These three share names such as `add`; the instruction's type chooses.
Opcodes integer_opcodes();
Opcodes float_opcodes();
Opcodes half_opcodes();

Opcodes bit_opcodes();
Opcodes compare_opcodes();
Opcodes convert_opcodes();
Opcodes move_opcodes();
Opcodes atomic_opcodes();
Opcodes async_opcodes();
Opcodes mbarrier_opcodes();
Opcodes collective_opcodes();
Opcodes matrix_opcodes();
Opcodes warpgroup_opcodes();
Opcodes tensor_map_opcodes();
Opcodes texture_opcodes();
Opcodes control_opcodes();

void decode_instruction(Decoder& decoder);

/// For hints, which have no effect that a kernel can see.
void do_nothing(Warp& warp, const Instruction& instruction, Mask lanes);

}  // namespace surefuse::sim
