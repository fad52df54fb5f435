// Runs a launch from its first block to its last.
#pragma once

#include "sim/geometry.h"
#include "sim/program.h"
#include "sim/simulator.h"

namespace surefuse::sim {

/// The launch has been validated.
Outcome run_grid(const Program& program, const Kernel& kernel, const Launch& launch, const Geometry& geometry,
                 int capability);

}  // namespace surefuse::sim
