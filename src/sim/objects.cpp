#include "sim/objects.h"

#include <algorithm>
#include <cstring>

#include "sim/addresses.h"

namespace surefuse::sim {
namespace {

constexpr uint64_t kKeptAlignment = 256;

const Label* add_label(Grid& grid, Label label) {
  label.id = static_cast<uint32_t>(grid.labels.size() + 1);
  return &grid.labels.emplace_back(std::move(label));
}

Object& add_global(Grid& grid, Label label) {
  const uint64_t base = kGlobalLayout.base_of(kFirstGlobalSlot + grid.globals.size());
  return grid.globals.emplace_back(Object{add_label(grid, std::move(label)), base});
}

void add_buffer(Grid& grid, size_t index) {
  const Buffer& buffer = grid.launch.buffers[index];
  Object& object = add_global(
      grid, {0, buffer.name, Space::Global, buffer.role != Role::Input, buffer.role != Role::Scratch, index});
  object.base += reinterpret_cast<uintptr_t>(buffer.data) % kKeptAlignment;
  object.data = static_cast<std::byte*>(buffer.data);
  object.size = buffer.size;
  object.element_mask = buffer.element_mask;
  if (buffer.role == Role::Output || buffer.role == Role::Scratch) {
    object.own_states.assign(buffer.size, buffer.initialized ? ByteState::Given : ByteState::Undefined);
  } else {
    for (const uint8_t is_unwritten : buffer.unwritten)
      object.own_states.push_back(is_unwritten != 0 ? ByteState::Undefined : ByteState::Given);
  }
  object.states = object.own_states;
}

std::vector<std::byte> translated_parameters(const Grid& grid) {
  std::vector<std::byte> bytes = grid.launch.parameters;
  for (size_t offset = 0; offset + sizeof(uint64_t) <= bytes.size(); offset += sizeof(uint64_t)) {
    uint64_t word = 0;
    std::memcpy(&word, &bytes[offset], sizeof word);
    word = translate(grid, word).value_or(word);
    std::memcpy(&bytes[offset], &word, sizeof word);
  }
  return bytes;
}

}  // namespace

// Where inputs overlap or buffers touch, a pointer belongs to one that starts there, or else to the one that
// reaches furthest.
std::optional<uint64_t> translate(const Grid& grid, uint64_t word) {
  std::optional<uint64_t> address;
  std::pair<bool, uint64_t> best;
  for (size_t i = 0; i < grid.launch.buffers.size(); ++i) {
    const Buffer& buffer = grid.launch.buffers[i];
    const uint64_t offset = word - reinterpret_cast<uintptr_t>(buffer.data);
    const std::pair<bool, uint64_t> claim(offset == 0 && buffer.size > 0, buffer.size - offset);
    if (!buffer.data || offset > buffer.size || (address && claim <= best)) continue;
    address = grid.globals[grid.program.globals.size() + i].base + offset;
    best = claim;
  }
  return address;
}

Object object_for(Grid& grid, Allocation& allocation) {
  const Space space = allocation.is_constant ? Space::Constant : Space::Global;
  const Label* label =
      add_label(grid, {0, allocation.name, space, !allocation.is_constant, true, {}, &allocation});
  return {.label = label,
          .base = allocation.address,
          .size = allocation.bytes.size(),
          .data = allocation.bytes.data(),
          .states = allocation.states};
}

void create_global_objects(Grid& grid, const Kernel& kernel) {
  const Program& program = grid.program;
  grid.globals.reserve(program.globals.size() + grid.launch.buffers.size());
  for (const GlobalVariable& variable : program.globals) {
    Object& object = add_global(grid, {0, variable.name, variable.writable ? Space::Global : Space::Constant,
                                       variable.writable, true});
    object.storage = variable.first_bytes;
    object.resize(variable.size, true);
  }
  for (size_t i = 0; i < grid.launch.buffers.size(); ++i) add_buffer(grid, i);

  const std::vector<std::byte> parameters = translated_parameters(grid);
  for (size_t i = 0; i < program.globals.size(); ++i) {
    const std::optional<size_t> index = program.globals[i].parameter;
    if (!index) continue;
    const Parameter& parameter = kernel.parameters[*index];
    std::copy_n(parameters.begin() + parameter.offset, parameter.size, grid.globals[i].storage.begin());
  }

  grid.shared_labels.push_back(add_label(grid, {0, program.dynamic_shared_name, Space::Shared}));
  grid.outcome.shared_arrays.push_back({program.dynamic_shared_name, grid.launch.dynamic_shared_bytes});
  for (const SharedVariable& variable : program.shared) {
    grid.shared_labels.push_back(add_label(grid, {0, variable.name, Space::Shared}));
    grid.outcome.shared_arrays.push_back({variable.name, variable.size});
  }
  for (const LocalVariable& variable : program.locals)
    grid.local_labels.push_back(add_label(grid, {0, variable.name, Space::Local}));
}

void create_shared_objects(Block& block) {
  const Grid& grid = block.cluster.grid;
  const bool starts_zeroed = !grid.launch.follows_unwritten_shared_memory;
  block.shared.resize(grid.shared_labels.size());
  for (size_t i = 0; i < block.shared.size(); ++i) {
    Object& object = block.shared[i];
    object.label = grid.shared_labels[i];
    object.owner = &block;
    if (i == kDynamicSharedSlot) {
      object.base = shared_base(i, grid.program.dynamic_shared_start());
      object.resize(grid.launch.dynamic_shared_bytes, starts_zeroed);
    } else {
      const SharedVariable& variable = grid.program.shared[i - kFirstSharedSlot];
      object.base = variable.base;
      object.resize(variable.size, variable.zeroed || starts_zeroed);
    }
  }
}

}  // namespace surefuse::sim
