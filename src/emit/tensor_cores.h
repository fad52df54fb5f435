// Spells a kernel's tensor-core instructions, whose operands are too many to write for every width.
#pragma once

#include <string>
#include <string_view>

#include "lower/kernel.h"

namespace surefuse::emit {

struct Multiplication {
  std::string_view helper;  // in device/cuda/tiles.h
  std::string core;         // the type whose `step` the helper calls, if there is one
  std::string definition;
};

/// For a `TileOp::Multiply` or `MultiplyRegisters`.
Multiplication spell_multiplication(const ir::Kernel& kernel, const ir::Instruction& multiply);

}  // namespace surefuse::emit
