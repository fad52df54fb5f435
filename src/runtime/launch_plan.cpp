#include "runtime/launch_plan.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <memory_resource>
#include <set>

#include "backend/parameters.h"
#include "graph/binding.h"
#include "runtime/arguments.h"
#include "support/error.h"
#include "support/layout.h"

namespace surefuse::runtime {
namespace {

using Kind = lower::Argument::Kind;
using Role = backend::Region::Role;

Slot slot_for(const void* address) { return reinterpret_cast<std::uintptr_t>(address); }

/// Without its address and its role.
backend::Region describe_region(const graph::Program& program, const fuse::Call& call,
                                const lower::LoweredProgram& lowered, const lower::Argument& argument) {
  if (argument.kind == Kind::Temporary) {
    const lower::Temporary& temporary = lowered.temporaries[argument.value];
    return {.name = temporary.name,
            .element_bytes = size_of(temporary.dtype),
            .shape = temporary.shape,
            .strides = contiguous_strides(temporary.shape)};
  }
  const bool is_input = argument.kind == Kind::Input;
  const graph::NamedValue& tensor = (is_input ? program.inputs : program.outputs)[argument.value];
  return {.name = tensor.name,
          .element_bytes = size_of(program[tensor.value].dtype),
          .shape = graph::concrete_shape(program[tensor.value].shape, call.symbols),
          .strides = (is_input ? call.inputs : call.outputs)[argument.value].strides};
}

}  // namespace

std::size_t slot_of(const graph::Program& program, fuse::Storage storage) {
  if (storage.kind == fuse::Storage::Kind::Input) return storage.index;
  const std::size_t outputs = storage.kind == fuse::Storage::Kind::Output ? 0 : program.outputs.size();
  return program.inputs.size() + outputs + storage.index;
}

std::size_t slot_of(const graph::Program& program, const lower::Argument& argument) {
  return slot_of(program, argument.storage());
}

Slot bind_slot(const graph::Program& program, std::size_t input, const Argument& argument) {
  if (const auto* buffer = std::get_if<Buffer>(&argument)) return slot_for(buffer->data());
  const graph::NamedValue& declared = program.inputs[input];
  return scalar_value(argument, program[declared.value].dtype, declared.name).bits;
}

LaunchPlan::LaunchPlan(const graph::Program& program, const fuse::Call& call,
                       const lower::LoweredProgram& lowered, const KernelStore::Loaded& loaded)
    : program_(program), workspace_bytes_(lowered.workspace_bytes) {
  for (const lower::Temporary& temporary : lowered.temporaries)
    temporary_offsets_.push_back(temporary.byte_offset);
  for (std::size_t i = 0; i < loaded.kernels.size(); ++i) {
    const lower::Launch& launch = lowered.launches[i];
    launches_.push_back(pack(launch, loaded.kernels[i]));
    // What comes before a gap on the stream is the caller's, and may write any input.
    const bool follows_ours = i > 0 && lowered.launches[i - 1].gap == launch.gap;
    launches_.back().is_dependent_launch = loaded.may_overlap && launch.kernel->is_dependent_launch &&
                                           (follows_ours || launch.kernel->awaits_caller);
  }
  if (loaded.need_regions) add_regions(call, lowered);
}

LaunchPlan::PackedLaunch LaunchPlan::pack(const lower::Launch& launch, const backend::Kernel* kernel) const {
  invariant(launch.arguments.size() == launch.kernel->parameters.size(), "a launch gives every parameter");
  PackedLaunch packed{kernel, launch.blocks, launch.bytes_moved};
  for (std::size_t i = 0; i < launch.arguments.size(); ++i) {
    const lower::Argument& argument = launch.arguments[i];
    const ir::Parameter& parameter = launch.kernel->parameters[i];
    const bool is_pointer = parameter.buffer != ir::kNone;
    const std::uint32_t bytes = is_pointer ? sizeof(void*) : size_of(parameter.dtype);
    const std::uint32_t offset = backend::pack_parameter(packed.parameters, argument.value, bytes);
    if (argument.kind == Kind::Size) continue;
    invariant(is_pointer || (argument.kind == Kind::Input &&
                             program_[program_.inputs[argument.value].value].dtype == parameter.dtype),
              "a parameter passed by value is a size, or a scalar input at its own dtype");
    packed.patches.push_back({static_cast<std::uint32_t>(slot_of(program_, argument)), offset, bytes});
  }
  return packed;
}

void LaunchPlan::add_regions(const fuse::Call& call, const lower::LoweredProgram& lowered) {
  std::map<fuse::Storage, std::vector<Role*>> writers;
  for (std::size_t number = 0; number < launches_.size(); ++number) {
    const lower::Launch& launch = lowered.launches[number];
    auto& regions = launches_[number].regions;
    regions.reserve(launch.arguments.size());
    for (std::size_t i = 0; i < launch.arguments.size(); ++i) {
      const int buffer = launch.kernel->parameters[i].buffer;
      if (buffer == ir::kNone) continue;
      const lower::Argument& argument = launch.arguments[i];
      regions.emplace_back(describe_region(program_, call, lowered, argument), slot_of(program_, argument));
      if (!launch.kernel->buffers[buffer].written) continue;
      writers[argument.storage()].push_back(&(regions.back().first.role = Role::InOut));
    }
  }

  std::set<fuse::Storage> hold_inputs;
  for (const fuse::Overlap& overlap : call.overlaps)
    hold_inputs.insert({fuse::Storage::Kind::Output, overlap.output});
  for (const fuse::Donation& donation : lowered.donations) hold_inputs.insert(donation.recipient);
  // A tensor holds nothing before its first writer, and an output's only writer must write all of it.
  for (const auto& [tensor, roles] : writers) {
    invariant(tensor.kind != fuse::Storage::Kind::Input, "no kernel writes to an input");
    const bool is_output = tensor.kind == fuse::Storage::Kind::Output;
    if (is_output && roles.size() == 1 && !lowered.updated.contains(tensor.index)) {
      *roles.front() = Role::Output;
    } else if (!hold_inputs.contains(tensor)) {
      *roles.front() = Role::Scratch;
    }
  }
}

void LaunchPlan::run(const Bindings& bindings) const {
  std::array<std::byte, 4 * 1024> stack;
  std::pmr::monotonic_buffer_resource arena(stack.data(), stack.size());
  std::pmr::vector<Slot> slots(&arena);
  slots.reserve(bindings.inputs.size() + bindings.outputs.size() + temporary_offsets_.size());
  for (const Argument& input : bindings.inputs) slots.push_back(bind_slot(program_, slots.size(), input));
  for (const Buffer& output : bindings.outputs) slots.push_back(slot_for(output.data()));
  for (const std::int64_t offset : temporary_offsets_) slots.push_back(slot_for(bindings.workspace) + offset);
  for (std::size_t number = 0; number < launches_.size(); ++number) launch(number, slots, bindings.stream);
}

void LaunchPlan::launch(std::size_t number, std::span<const Slot> slots, backend::Stream stream) const {
  const PackedLaunch& packed = launches_[number];
  std::array<std::byte, 8 * 1024> stack;
  std::pmr::monotonic_buffer_resource arena(stack.data(), stack.size());
  const std::size_t bytes = packed.parameters.size();
  auto* parameters = static_cast<std::byte*>(arena.allocate(bytes + 1));
  std::copy(packed.parameters.begin(), packed.parameters.end(), parameters);
  for (const Patch& patch : packed.patches)
    std::memcpy(parameters + patch.offset, &slots[patch.slot], patch.bytes);

  std::vector<backend::Region> regions;
  for (const auto& [region, slot] : packed.regions)
    regions.emplace_back(region).data = reinterpret_cast<void*>(slots[slot]);
  packed.kernel->launch({.blocks = packed.blocks,
                         .bytes_moved = packed.bytes_moved,
                         .parameters = {parameters, bytes},
                         .regions = regions,
                         .stream = stream,
                         .is_dependent_launch = packed.is_dependent_launch});
}

}  // namespace surefuse::runtime
