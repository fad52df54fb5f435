#include "sim/memory.h"

#include "sim/addresses.h"
#include "sim/checks/bounds.h"
#include "sim/checks/mbarriers.h"
#include "sim/objects.h"

namespace surefuse::sim {
namespace {

constexpr uint64_t kMixer = 0x9e3779b97f4a7c15;

Place place_in(Object& object, uint64_t address) {
  return {&object, static_cast<int64_t>(address - object.base)};
}

Place locate_global(Grid& grid, uint64_t address) {
  const uint64_t index = kGlobalLayout.slot_of(address) - kFirstGlobalSlot;
  Object* own = index < grid.globals.size() ? &grid.globals[index] : nullptr;
  // Pinned and managed memory is at the host's addresses, which may share a slot with a parameter.
  if (grid.launch.memory && !(own && address - own->base < own->size)) {
    if (Object* allocation = grid.allocations.find(grid, address)) return place_in(*allocation, address);
  }
  if (own) return place_in(*own, address);
  // A pointer that the kernel has loaded from a buffer is still the host's.
  const std::optional<uint64_t> simulated = translate(grid, address);
  return simulated ? locate_global(grid, *simulated) : Place{};
}

Place locate_shared(Block& own, uint64_t address, bool may_be_remote) {
  const uint64_t rank = address >> kRankShift;
  Block* block = &own;
  if (rank != own.id - own.cluster.blocks.front().id) {
    if (!may_be_remote || rank >= own.cluster.blocks.size()) return {};
    block = &own.cluster.blocks[rank];
  }
  address &= kWithinBlock;
  const uint64_t slot = kSharedLayout.slot_of(address);
  const bool is_near_null = address < kDescriptorRange;
  return slot < block->shared.size() && !is_near_null ? place_in(block->shared[slot], address) : Place{};
}

Place locate_local(Warp& warp, int lane, uint64_t address) {
  const std::vector<LocalVariable>& variables = warp.grid.program.locals;
  const uint64_t index = kLocalLayout.slot_of(address) - kFirstLocalSlot;
  if (index >= variables.size()) return {};
  if (index >= warp.locals.size()) warp.locals.resize(index + 1);
  std::unique_ptr<Object>& object = warp.locals[index][lane];
  if (!object) {
    object = std::make_unique<Object>(
        Object{warp.grid.local_labels[index], kLocalLayout.base_of(index + kFirstLocalSlot)});
  }
  const LocalVariable& variable = variables[index];
  const uint64_t activations = warp.activations[variable.function][lane];
  const uint64_t size = activations == 0 ? 0 : (activations - 1) * variable.stride + variable.size;
  if (object->size != size) object->resize(size, false);
  return place_in(*object, address);
}

bool may_race(const Access& access, Place place) {
  const Label& label = *place.object->label;
  return label.space != Space::Local && label.writable && access.warp.grid.launch.checks_races;
}

/// The checks that need nothing but the address. The place has an object if the access is to be carried out.
Place admit(const Access& access, int lane, uint64_t address) {
  Warp& warp = access.warp;
  const Place place = locate(warp, lane, access.space, address);
  uint64_t& digest = warp.grid.outcome.access_digest;
  digest =
      (std::rotl(digest, 5) ^ address) * kMixer + (uint64_t{access.pc} << 37 | uint64_t{warp.id} << 5 | lane);
  const bool is_plain = is_plainly_valid(access, place, address);
  const bool inside = is_plain || check_bounds(access, lane, place, address);
  if (!place.object) return {};
  const Label& label = *place.object->label;
  const bool aligned = is_plain || check_alignment(access, lane, place, address);
  const bool allowed = is_plain || !inside || check_writable(access, lane, place);
  const AccessRange range{place.offset, place.offset + access.size, !(inside && aligned && allowed)};
  if (warp.grid.launch.log_accesses && label.buffer) warp.block.log.add(*label.buffer, access.action, range);
  if (Block* owner = place.object->owner; owner && warp.grid.launch.log_shared_accesses)
    owner->shared_log.add(place.object - owner->shared.data(), access.action, range);
  if (label.space == Space::Global || label.space == Space::Shared) warp.last_access[lane] = access.pc;
  if (!inside) return {};
  if (label.allocation) warp.grid.allocations.add_to_footprint(access, lane, place);
  if (place.object->owner && place.object->owner != &warp.block) check_visit(access, lane, place);
  // The kernel goes on with a copy of an input that it writes to.
  if (!allowed && place.object->storage.empty()) {
    place.object->storage.assign(place.object->data, place.object->data + place.object->size);
    place.object->data = place.object->storage.data();
  }
  return place;
}

bool would_change(Place place, const Payload& payload, uint32_t size) {
  const Object& object = *place.object;
  const bool fresh = !object.states.empty() && object.states[place.offset] == ByteState::Undefined &&
                     (object.origins.empty() || object.origins[place.offset] == 0);
  return fresh || std::memcmp(object.data + place.offset, payload.bytes.data(), size) != 0;
}

void write(const Access& access, int lane, Place place, const Payload& payload, bool changes) {
  access.warp.grid.changes += changes;
  if (Allocation* allocation = place.object->label->allocation)
    access.warp.grid.undo_log.save(*allocation, place.offset, access.size);
  if (const Block* owner = place.object->owner; owner && !owner->memory_barriers.empty())
    check_no_barrier_under(access, lane, place);
  std::memcpy(place.object->data + place.offset, payload.bytes.data(), access.size);
  note_written(access, place, payload);
  if (access.order != Order::Weak || !place.object->released.empty()) order_after_write(access, lane, place);
}

}  // namespace

void Object::resize(uint64_t new_size, bool zeroed) {
  size = new_size;
  storage.resize(size);
  data = storage.data();
  if (!zeroed) own_states.resize(size, ByteState::Undefined);
  states = own_states;
  if (!origins.empty()) origins.resize(size);
}

Access access_of(Warp& warp, const Instruction& instruction, Action action, uint32_t size) {
  const bool observes =
      action != Action::Write && instruction.order != Order::Weak && instruction.result_is_read;
  warp.polled |= observes;
  return {warp,
          warp.grid.program.pc_of(instruction),
          action,
          instruction.space,
          size,
          size,
          instruction.order,
          instruction.scope,
          observes};
}

Place locate(Warp& warp, int lane, Space space, uint64_t address) {
  switch (space) {
    case Space::Shared:
    case Space::ClusterShared:
      return locate_shared(warp.block, static_cast<uint32_t>(address), space == Space::ClusterShared);
    case Space::Local: return locate_local(warp, lane, address);
    case Space::Param: address = generic_from_parameter(address); [[fallthrough]];
    case Space::Generic:
      if (kGlobalLayout.slot_of(address) == kSharedWindowSlot)
        return locate_shared(warp.block, address - kSharedWindow, true);
      if (kGlobalLayout.slot_of(address) == kLocalWindowSlot)
        return locate_local(warp, lane, address - kLocalWindow);
      [[fallthrough]];
    default: return locate_global(warp.grid, address);
  }
}

Place load(const Access& access, int lane, uint64_t address, Payload& payload) {
  payload.any_undefined = false;
  const Place place = admit(access, lane, address);
  if (!place.object) {
    payload.bytes.fill(std::byte{0});
    return place;
  }
  const RacingWrite* racer = may_race(access, place) ? check_races(access, lane, place, true) : nullptr;
  std::memcpy(payload.bytes.data(), place.object->data + place.offset, access.size);
  if (!is_defined(place, access.size)) mark_undefined(access, lane, place, payload);
  if (racer) mark_racy(access, lane, place, *racer, payload);
  if (access.observes || acquires(access.order)) order_after_read(access, lane, place);
  return place;
}

Place store(const Access& access, int lane, uint64_t address, const Payload& payload) {
  const Place place = admit(access, lane, address);
  if (!place.object) return place;
  const bool changes = would_change(place, payload, access.size);
  if (may_race(access, place)) check_races(access, lane, place, changes);
  write(access, lane, place, payload, changes);
  return place;
}

void finish_update(const Access& access, int lane, Place place, const Payload& payload) {
  if (place.object) write(access, lane, place, payload, would_change(place, payload, access.size));
}

void finish_strong_writes(const Access& access) {
  if (access.order != Order::Weak) tick(access.warp.grid);
}

}  // namespace surefuse::sim
