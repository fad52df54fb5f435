// Places temporaries in one workspace. Memory is used again once the last launch that needs it has run.
#pragma once

#include "lower/lower_program.h"

namespace surefuse::lower {

/// Sets each temporary's `byte_offset`, and `workspace_bytes`.
void place_temporaries(LoweredProgram& program);

}  // namespace surefuse::lower
