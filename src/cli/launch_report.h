// Launches as the JSON reports describe them.
#pragma once

#include "files/json_fwd.h"
#include "lower/lower_program.h"

namespace surefuse::cli {

/// A list with an object for each launch, which holds its kernel's `name`.
files::Json kernel_names(const lower::LoweredProgram& lowered);

/// Adds `name`, `grid`, `block`, `cluster` and `shared_bytes` to an object.
void add_geometry(files::Json& object, const lower::Launch& launch, const files::Json& blocks);

}  // namespace surefuse::cli
