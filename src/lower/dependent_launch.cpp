#include <algorithm>

#include "lower/passes.h"

namespace surefuse::lower {
namespace {

using ir::Opcode;
using Storage = fuse::Storage::Kind;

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
  return kernel.buffers[accessed].written || kernel.buffers[accessed].aliased;
}

}  // namespace

ir::Kernel as_dependent_launch(ir::Kernel kernel, const fuse::Group& group) {
  bool is_followed = false;
  const std::vector<int> arguments = used_arguments(group);
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const Storage storage = group.arguments[arguments[i]].role();
    if (storage == Storage::Input) continue;
    ir::Buffer& buffer = kernel.buffers[kernel.parameters[i].buffer];
    is_followed = is_followed || (buffer.written && storage == Storage::Temporary);
    // Memory that is still being written when the kernel starts must not be read as constant.
    if (!buffer.written) kernel.is_dependent_launch = buffer.aliased = true;
  }
  if (kernel.is_dependent_launch) {
    const auto first = std::find_if(kernel.body.begin(), kernel.body.end(),
                                    [&](ir::Value value) { return meets_other_kernels(kernel, value); });
    kernel.body.insert(first, add_signal(kernel, ir::Signal::AwaitDependencies));
  }
  if (is_followed) kernel.body.insert(kernel.body.begin(), add_signal(kernel, ir::Signal::LaunchDependents));
  return kernel;
}

}  // namespace surefuse::lower
