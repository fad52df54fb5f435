#include "runtime/launch_plan.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <memory_resource>

#include "backend/parameters.h"
#include "runtime/arguments.h"
#include "runtime/overlap.h"
#include "support/error.h"
#include "support/layout.h"

namespace surefuse::runtime {

using Role = backend::Region::Role;

LaunchPlan::LaunchPlan(const graph::Program& program, const lower::LoweredProgram& lowered,
                       const KernelStore::Loaded& loaded)
    : program_(program),
      gives_regions_(loaded.need_regions),
      workspace_bytes_(lowered.workspace_bytes),
      temporaries_(lowered.temporaries) {
  for (std::size_t input = 0; input < program.inputs.size(); ++input) {
    const graph::Node& node = program[program.inputs[input].value];
    if (node.op == graph::Op::Scalar && !graph::is_float(node.dtype)) integer_scalars_.push_back(input);
  }
  for (std::size_t i = 0; i < loaded.kernels.size(); ++i) {
    steps_.push_back(make_step(lowered.launches[i], loaded.kernels[i]));
    // Only the kernels of one call overlap: what comes before it on the stream is the caller's.
    steps_.back().starts_early = i > 0 && loaded.may_overlap && lowered.launches[i].kernel.starts_early;
  }
  if (gives_regions_) refine_roles();
}

LaunchPlan::Step LaunchPlan::make_step(const lower::Launch& launch, const backend::Kernel* kernel) const {
  using Kind = lower::Argument::Kind;
  invariant(launch.arguments.size() == launch.kernel.parameters.size(), "a launch gives every parameter");
  Step step{kernel, launch.blocks, launch.bytes_moved};
  for (std::size_t i = 0; i < launch.arguments.size(); ++i) {
    const lower::Argument& argument = launch.arguments[i];
    const ir::Parameter& parameter = launch.kernel.parameters[i];
    const bool is_pointer = parameter.buffer != ir::kNone;
    const std::size_t offset = backend::pack_parameter(step.parameters, argument.value,
                                                       is_pointer ? sizeof(void*) : size_of(parameter.dtype));
    if (argument.kind == Kind::Size) continue;

    Patch patch{.index = static_cast<std::size_t>(argument.value), .offset = offset};
    if (is_pointer) {
      if (argument.kind == Kind::Output) patch.source = Patch::Source::Output;
      if (argument.kind == Kind::Temporary) patch.source = Patch::Source::Temporary;
      if (launch.kernel.buffers[parameter.buffer].written) patch.role = Role::InOut;
    } else {
      invariant(argument.kind == Kind::Input &&
                    program_[program_.inputs[patch.index].value].dtype == parameter.dtype,
                "a parameter passed by value is a size, or a scalar input at its own dtype");
      patch.source = Patch::Source::Scalar;
    }
    step.patches.push_back(patch);
  }
  return step;
}

/// A tensor holds nothing before its first writer, and an output's only writer must write all of it.
void LaunchPlan::refine_roles() {
  std::map<std::pair<Patch::Source, std::size_t>, std::vector<Patch*>> writers;
  for (Step& step : steps_) {
    for (Patch& patch : step.patches) {
      if (patch.role == Role::InOut) writers[{patch.source, patch.index}].push_back(&patch);
    }
  }
  for (const auto& [tensor, patches] : writers) {
    invariant(tensor.first != Patch::Source::Input, "no kernel writes to an input");
    const bool whole = tensor.first == Patch::Source::Output && patches.size() == 1;
    patches[0]->role = whole ? Role::Output : Role::Scratch;
  }
}

void LaunchPlan::run(const Bindings& bindings) const {
  // A number that does not fit is refused before any kernel writes.
  for (const std::size_t input : integer_scalars_) scalar(input, bindings);
  for (const Step& step : steps_) launch(step, bindings);
}

void LaunchPlan::launch(const Step& step, const Bindings& bindings) const {
  std::array<std::byte, 8 * 1024> stack;
  std::pmr::monotonic_buffer_resource arena(stack.data(), stack.size());
  const std::size_t bytes = step.parameters.size();
  auto* parameters = static_cast<std::byte*>(arena.allocate(bytes + 1));
  std::copy(step.parameters.begin(), step.parameters.end(), parameters);

  std::vector<backend::Region> regions;
  for (const Patch& patch : step.patches) {
    if (patch.source == Patch::Source::Scalar) {
      const graph::Literal value = scalar(patch.index, bindings);
      std::memcpy(parameters + patch.offset, &value.bits, size_of(value.dtype));
    } else {
      const void* pointer = address(patch, bindings);
      std::memcpy(parameters + patch.offset, &pointer, sizeof(pointer));
      if (gives_regions_) regions.push_back(region(patch, bindings));
    }
  }
  step.kernel->launch({.blocks = step.blocks,
                       .bytes_moved = step.bytes_moved,
                       .parameters = {parameters, bytes},
                       .regions = regions,
                       .stream = bindings.stream,
                       .starts_early = step.starts_early});
}

graph::Literal LaunchPlan::scalar(std::size_t input, const Bindings& bindings) const {
  const graph::NamedValue& declared = program_.inputs[input];
  return scalar_value(bindings.inputs[input], program_[declared.value].dtype, declared.name);
}

const Buffer& LaunchPlan::buffer(const Patch& patch, const Bindings& bindings) {
  if (patch.source == Patch::Source::Output) return bindings.outputs[patch.index];
  return std::get<Buffer>(bindings.inputs[patch.index]);
}

void* LaunchPlan::address(const Patch& patch, const Bindings& bindings) const {
  if (patch.source == Patch::Source::Temporary)
    return bindings.workspace + temporaries_[patch.index].byte_offset;
  return const_cast<void*>(buffer(patch, bindings).data());
}

backend::Region LaunchPlan::region(const Patch& patch, const Bindings& bindings) const {
  void* data = address(patch, bindings);
  if (patch.source == Patch::Source::Temporary) {
    const lower::Temporary& temporary = temporaries_[patch.index];
    return {temporary.name,           patch.role,      data,
            size_of(temporary.dtype), temporary.shape, contiguous_strides(temporary.shape)};
  }
  const Buffer& tensor = buffer(patch, bindings);
  const auto& declared = patch.source == Patch::Source::Output ? program_.outputs : program_.inputs;
  const auto shares_memory = [&](const Argument& input) {
    return std::holds_alternative<Buffer>(input) && may_overlap(std::get<Buffer>(input), tensor);
  };
  // The part of an output that this launch leaves alone may hold an input that a later one reads.
  const bool holds_values = patch.role == Role::Scratch &&
                            std::any_of(bindings.inputs.begin(), bindings.inputs.end(), shares_memory);
  return {declared[patch.index].name,
          holds_values ? Role::InOut : patch.role,
          data,
          size_of(tensor.dtype()),
          {tensor.shape().begin(), tensor.shape().end()},
          {tensor.strides().begin(), tensor.strides().end()}};
}

}  // namespace surefuse::runtime
