// What the checks need to know of a decoded program's registers.
#pragma once

#include "sim/program.h"

namespace surefuse::sim {

/// Tells each store where its value may come from: `stores_loaded_value`, `stores_computed_value` and
/// `combined_lanes`.
void trace_stored_values(Program& program);

/// Fills in `Function::unassigned`, by liveness analysis.
void find_unassigned_registers(Program& program);

/// Sets `Instruction::polls`.
void find_polling_loads(Program& program);

}  // namespace surefuse::sim
