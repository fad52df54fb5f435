// The updates that atomics and bulk reductions share.
#pragma once

#include <cstdint>

#include "sim/program.h"

namespace surefuse::sim {

/// An update's `Mode::variant`.
enum Update : uint8_t { Add, Min, Max, Increment, Decrement, And, Or, Xor, Exchange, CompareAndSwap };

/// What becomes of one element of `Mode::type`. Global memory has an adder of its own.
uint64_t updated(Mode mode, uint64_t old, uint64_t operand, bool in_global, uint64_t replacement = 0);

}  // namespace surefuse::sim
