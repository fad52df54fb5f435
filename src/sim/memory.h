// The one way from an instruction to memory. Every access passes the checks here, and one that is out of
// bounds is not carried out, so no kernel can touch anything but its own objects.
#pragma once

#include <cstring>

#include "sim/access.h"
#include "sim/machine.h"

namespace surefuse::sim {

/// The access that a load, a store or an atomic describes.
Access access_of(Warp& warp, const Instruction& instruction, Action action, uint32_t size);

inline uint64_t address_of(const Warp& warp, const Instruction& instruction, int lane) {
  return warp.registers[instruction.in[0]][lane] + instruction.offset;
}

/// The object that the address came from, if any. It may lie outside that object.
Place locate(Warp& warp, int lane, Space space, uint64_t address);

/// What is out of bounds reads as zeros. The place has no object then.
Place load(const Access& access, int lane, uint64_t address, Payload& payload);
Place store(const Access& access, int lane, uint64_t address, const Payload& payload);

/// An atomic update is a `load` with `Action::Update`, and then this.
void finish_update(const Access& access, int lane, Place place, const Payload& payload);

/// Ends an instruction whose writes were strong, so that a later read is seen to be later.
void finish_strong_writes(const Access& access);

inline uint64_t read_bits(const Payload& payload, uint32_t offset, uint32_t size) {
  uint64_t bits = 0;
  std::memcpy(&bits, payload.bytes.data() + offset, size);
  return bits;
}

/// Moves `size` bytes, and whether they are defined, between a lane of a register and a payload.
inline void pack(const Warp& warp, Row row, int lane, Payload& payload, uint32_t offset, uint32_t size) {
  std::memcpy(payload.bytes.data() + offset, &warp.registers[row][lane], size);
  if (!warp.origins.empty()) warp.grid.parts.split(warp.origins[row][lane], payload, offset, size);
}

inline void unpack(Warp& warp, Row row, int lane, const Payload& payload, uint32_t offset, uint32_t size,
                   bool with_sign = false) {
  warp.registers[row][lane] = extend(read_bits(payload, offset, size), 8 * size, with_sign);
  if (payload.any_undefined || !warp.origins.empty())
    set_origin(warp, row, lane, warp.grid.parts.join(payload, offset, size, with_sign));
}

}  // namespace surefuse::sim
