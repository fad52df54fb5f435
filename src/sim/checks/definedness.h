// Follows values that nothing has written. Reading one is no fault, since correct kernels and their compilers
// read more than they use; it becomes one when the value reaches a result, an address or a branch.
#pragma once

#include <cstdint>
#include <vector>

#include "sim/access.h"
#include "sim/checks/parts.h"
#include "sim/checks/racy_reads.h"
#include "sim/global_memory.h"

namespace surefuse::sim {

struct Grid;

/// Why a value is undefined.
struct Suspect {
  enum class Cause : uint8_t { UnwrittenMemory, TaintedMemory, RacyRead, UnassignedRegister, AbsentLane };

  Cause cause;
  Spot spot;
  const Label* label = nullptr;  ///< Of the memory.
  int64_t offset = 0;            ///< Or the lane that took no part in a shuffle.
  uint32_t size = 0;
  const RacingWrite* write = nullptr;
};

Origin add_suspect(Grid& grid, const Suspect& suspect);
/// `use` completes "the value is ...".
void report_use(Warp& warp, Origin origin, Pc pc, std::string_view use);

/// For a result that depends on every bit of the register.
Origin origin_in(const Warp& warp, Row row, int lane);
void set_origin(Warp& warp, Row row, int lane, Origin origin);
/// For a lane that enters the function.
void mark_unassigned(Warp& warp, int lane, const Function& function);
/// Called before each instruction, once the warp holds any undefined value.
void follow_undefined(Warp& warp, const Instruction& instruction, Mask active, Mask executing);

bool is_defined(Place place, uint32_t size);
/// Marks the undefined bytes of what was read, and fills them with ones: NaN as any float.
void mark_undefined(const Access& access, int lane, Place place, Payload& payload);
void mark_racy(const Access& access, int lane, Place place, const RacingWrite& write, Payload& payload);
void note_written(const Access& access, Place place, const Payload& payload);

void check_outputs_written(Grid& grid);

}  // namespace surefuse::sim
