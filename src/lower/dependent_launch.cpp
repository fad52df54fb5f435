#include <algorithm>

#include "lower/passes.h"

namespace surefuse::lower {
namespace {

using ir::Opcode;
using Storage = fuse::Storage::Kind;

// Starting early saves about half a microsecond. A longer kernel can lose more than that by not taking its
// inputs for constant, since no load then moves past a store.
constexpr std::int64_t kMostElementsIfBrief = std::int64_t{1} << 23;

/// Each lane is then a load of its own, and a kernel loses much more by keeping those behind its stores.
bool gathers(const ir::Kernel& kernel) {
  return std::ranges::any_of(kernel.instructions, [&](const ir::Instruction& each) {
    return each.opcode == Opcode::Load && kernel.buffers[each.buffer].space == ir::Space::Global &&
           kernel[each.operands[0]].type.lanes > 1;
  });
}

/// Whether the instruction, or one inside it, writes to global memory or reads what a kernel may write.
bool meets_other_kernels(const ir::Kernel& kernel, ir::Value value) {
  const ir::Instruction& instruction = kernel[value];
  for (const ir::Block* block : {&instruction.body, &instruction.otherwise}) {
    if (std::any_of(block->begin(), block->end(),
                    [&](ir::Value inner) { return meets_other_kernels(kernel, inner); }))
      return true;
  }
  const int accessed = instruction.opcode == Opcode::Copy ? instruction.number : instruction.buffer;
  if (accessed == ir::kNone || kernel.buffers[accessed].space != ir::Space::Global) return false;
  return !kernel.buffers[accessed].is_constant();
}

}  // namespace

std::vector<ir::Buffer*> await_earlier_results(ir::Kernel& kernel, const fuse::Group& group) {
  std::vector<ir::Buffer*> inputs;
  const std::vector<int> arguments = used_arguments(group);
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (kernel.parameters[i].buffer == ir::kNone) continue;
    ir::Buffer& buffer = kernel.buffers[kernel.parameters[i].buffer];
    if (buffer.written) continue;
    if (group.arguments[arguments[i]].role() == Storage::Input)
      inputs.push_back(&buffer);
    else
      kernel.is_dependent_launch = buffer.is_awaited = true;
  }
  return inputs;
}

ir::Kernel as_dependent_launch(ir::Kernel kernel, const Schedule& schedule) {
  const fuse::Group& group = schedule.group;
  const std::vector<ir::Buffer*> inputs = await_earlier_results(kernel, group);
  // A scan must wait for the kernel that clears its board.
  if (std::ranges::any_of(group.nodes, &fuse::Node::looks_back)) kernel.is_dependent_launch = true;
  const std::int64_t elements = schedule.sizes().most_elements();
  if (!kernel.is_dependent_launch &&
      elements <= (gathers(kernel) ? schedule::kSmallKernel : kMostElementsIfBrief)) {
    kernel.is_dependent_launch = kernel.awaits_caller = true;
    for (ir::Buffer* input : inputs) input->is_awaited = true;
  }

  auto wait =
      std::ranges::find_if(kernel.body, [&](ir::Value value) { return meets_other_kernels(kernel, value); });
  if (kernel.is_dependent_launch)
    wait = kernel.body.insert(wait, add_signal(kernel, ir::Signal::AwaitDependencies));
  // The next kernel may take the program's inputs for constant, so the caller's must have ended before it.
  const auto signal = kernel.awaits_caller ? wait + 1 : kernel.body.begin();
  const bool is_followed = std::ranges::any_of(group.nodes_of(fuse::Node::Kind::Store), [&](NodeId store) {
    return group.arguments[group[store].number].role() == Storage::Temporary;
  });
  if (is_followed || elements <= kMostElementsIfBrief)
    kernel.body.insert(signal, add_signal(kernel, ir::Signal::LaunchDependents));
  return kernel;
}

}  // namespace surefuse::lower
