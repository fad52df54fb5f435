// Calls and returns. Each function has registers of its own, so only a recursive call must save any.
#pragma once

#include "sim/machine.h"

namespace surefuse::sim {

/// Starts an activation of a function in one lane, and gives its local variables their addresses.
void activate(Warp& warp, int lane, uint32_t function);

void call_function(Warp& warp, const Instruction& instruction, Mask lanes);
void return_to_caller(Warp& warp, const Instruction& instruction, Mask lanes);

/// The bytes of an argument or a result, in pieces.
using Value = std::vector<Payload>;
Value read_passed(Warp& warp, int lane, Pc pc, const Passed& passed);
void write_passed(Warp& warp, int lane, Pc pc, const Passed& passed, const Value& value);

/// Whether each argument and result is a register in both, or of one size in both.
bool matches(const Signature& a, const Signature& b);

}  // namespace surefuse::sim
