// Spells a kernel's one tensor-core instruction, whose operands are too many to write for every width.
#pragma once

#include <string>
#include <string_view>

#include "lower/kernel.h"

namespace surefuse::emit {

struct Multiplication {
  std::string_view helper;  // in device/cuda/tiles.h
  std::string core;         // defines the `TensorCore` that the helper takes, if it takes one
};

constexpr std::string_view kTensorCore = "TensorCore";

/// For a `TileOp::Multiply`.
Multiplication spell_multiplication(const ir::Kernel& kernel, const ir::Instruction& multiply);

}  // namespace surefuse::emit
