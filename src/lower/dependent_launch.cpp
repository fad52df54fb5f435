#include <algorithm>

#include "lower/passes.h"

namespace surefuse::lower {
namespace {

using ir::Opcode;
using Storage = fuse::Storage::Kind;

// Starting early saves about half a microsecond. A longer kernel can lose more than that by not taking its
// inputs for constant, since no load then moves past a store.
constexpr std::int64_t kMostElementsIfBrief = std::int64_t{1} << 23;

bool is_brief(const Schedule& schedule) {
  const schedule::SizeClass& sizes = schedule.sizes();
  const std::int64_t row = schedule::main_reduction(schedule.group) != nullptr ? sizes.reduced_limit : 1;
  return fuse::saturating_mul(sizes.kept_limit, row) <= kMostElementsIfBrief;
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

ir::Kernel as_dependent_launch(ir::Kernel kernel, const Schedule& schedule) {
  bool is_followed = false;
  std::vector<ir::Buffer*> inputs;
  const std::vector<int> arguments = used_arguments(schedule.group);
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (kernel.parameters[i].buffer == ir::kNone) continue;
    ir::Buffer& buffer = kernel.buffers[kernel.parameters[i].buffer];
    const Storage storage = schedule.group.arguments[arguments[i]].role();
    if (buffer.written) {
      is_followed = is_followed || storage == Storage::Temporary;
    } else if (storage == Storage::Input) {
      inputs.push_back(&buffer);
    } else {
      kernel.is_dependent_launch = buffer.is_awaited = true;
    }
  }
  if (!kernel.is_dependent_launch && is_brief(schedule)) {
    kernel.is_dependent_launch = kernel.awaits_caller = true;
    for (ir::Buffer* input : inputs) input->is_awaited = true;
  }

  auto wait =
      std::ranges::find_if(kernel.body, [&](ir::Value value) { return meets_other_kernels(kernel, value); });
  if (kernel.is_dependent_launch)
    wait = kernel.body.insert(wait, add_signal(kernel, ir::Signal::AwaitDependencies));
  // The next kernel may take the program's inputs for constant, so the caller's must have ended before it.
  const auto signal = kernel.awaits_caller ? wait + 1 : kernel.body.begin();
  if (is_followed || is_brief(schedule))
    kernel.body.insert(signal, add_signal(kernel, ir::Signal::LaunchDependents));
  return kernel;
}

}  // namespace surefuse::lower
