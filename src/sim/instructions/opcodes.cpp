#include "sim/instructions/opcodes.h"

namespace surefuse::sim {

void decode_instruction(Decoder& decoder) {
  const Type type = decoder.peek_type().value_or(Type::B32);
  const Opcodes arithmetic = is_half(type)    ? half_opcodes()
                             : is_float(type) ? float_opcodes()
                                              : integer_opcodes();
  for (Opcodes family :
       {arithmetic, move_opcodes(), bit_opcodes(), compare_opcodes(), convert_opcodes(), control_opcodes(),
        collective_opcodes(), atomic_opcodes(), async_opcodes(), mbarrier_opcodes(), matrix_opcodes(),
        warpgroup_opcodes(), tensor_map_opcodes(), texture_opcodes()}) {
    for (const Opcode& opcode : family) {
      if (opcode.name == decoder.opcode()) return opcode.decode(decoder);
    }
  }
  decoder.unsupported();
}

void do_nothing(Warp& /*warp*/, const Instruction& /*instruction*/, Mask /*lanes*/) {}

}  // namespace surefuse::sim
