// Refuses the launches that a GPU would refuse.
#pragma once

#include "sim/geometry.h"
#include "sim/program.h"
#include "sim/ptx/syntax.h"
#include "sim/simulator.h"

namespace surefuse::sim {

/// Throws an `Error` that names the limit.
Geometry validate_launch(const ptx::File& file, const Kernel& kernel, const Program& program,
                         const Launch& launch, const Gpu& gpu);

}  // namespace surefuse::sim
