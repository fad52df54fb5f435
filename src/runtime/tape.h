// How a caller with an allocator of its own runs a program that has opaque steps. Each tensor is allocated
// just before its first kernel, and released after its last: otherwise a backward pass would hold all
// activations and all gradients at once.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "graph/program.h"
#include "lower/lower_program.h"

namespace surefuse::runtime {

struct OutputUse {
  int gap = 0;          // at whose end the caller wants it
  int overwrites = -1;  // the input whose memory it has, if any
};

struct Action {
  enum class Kind : std::uint8_t {
    Allocate,   // memory for slot `target`
    Inherit,    // slot `target` gets the memory of the donated input `source`
    Overwrite,  // slot `target` is the input `source`, which the caller still has
    Launch,     // number `target`
    Flush,      // slot `target`, which is an input's memory, has just been written
    Deliver,    // slot `target` to the caller
    Release,    // slot `target`
  };
  Kind kind = Kind::Launch;
  std::uint32_t target = 0;
  std::uint32_t source = 0;
};

/// What to do in each gap. Slots are numbered as in `LaunchPlan`, and a gap delivers its outputs in their
/// order.
using Tape = std::vector<std::vector<Action>>;

/// Throws an `Error` if overlaps keep a step's operand from being where the step will look for it.
Tape make_tape(const graph::Program& program, const lower::LoweredProgram& lowered,
               std::span<const OutputUse> outputs);

}  // namespace surefuse::runtime
