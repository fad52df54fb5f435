// What is kept of a lowered program for each signature: loaded kernels, and parameters that lack only the
// addresses and the scalars of a call.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "backend/backend.h"
#include "graph/program.h"
#include "lower/lower_program.h"
#include "runtime/kernel_store.h"
#include "surefuse/runtime.h"

namespace surefuse::runtime {

/// The memory and the numbers of one call.
struct Bindings {
  List<Argument> inputs;
  List<Buffer> outputs;
  std::byte* workspace = nullptr;
  backend::Stream stream = nullptr;
};

/// A tensor's address, or a scalar's bits. A call has one for each input, then for each output, and then for
/// each temporary.
using Slot = std::uint64_t;

std::size_t slot_of(const graph::Program& program, fuse::Storage storage);
/// For any argument but a size.
std::size_t slot_of(const graph::Program& program, const lower::Argument& argument);
/// Throws an `Error` if a number does not fit its input.
Slot bind_slot(const graph::Program& program, std::size_t input, const Argument& argument);

class LaunchPlan {
 public:
  /// There is one kernel for each launch. The program and the kernels must outlive the plan.
  LaunchPlan(const graph::Program& program, const fuse::Call& call, const lower::LoweredProgram& lowered,
             const KernelStore::Loaded& loaded);

  std::size_t workspace_bytes() const { return workspace_bytes_; }

  /// All launches, for arguments with the signature that the plan was made for.
  void run(const Bindings& bindings) const;

  /// One of them. Only the slots that it uses need be set.
  void launch(std::size_t number, std::span<const Slot> slots, backend::Stream stream) const;
  const backend::Kernel& kernel(std::size_t launch) const { return *launches_[launch].kernel; }

 private:
  /// A parameter that changes from call to call.
  struct Patch {
    std::uint32_t slot = 0;
    std::uint32_t offset = 0;
    std::uint32_t bytes = 0;
  };

  struct PackedLaunch {
    const backend::Kernel* kernel = nullptr;
    std::int64_t blocks = 1;
    std::int64_t bytes_moved = 0;
    std::vector<std::byte> parameters;
    std::vector<Patch> patches;
    bool is_dependent_launch = false;
    /// Only if the kernels need them: what lies behind each pointer, and its slot.
    std::vector<std::pair<backend::Region, std::size_t>> regions;
  };

  PackedLaunch pack(const lower::Launch& launch, const backend::Kernel* kernel) const;
  void add_regions(const fuse::Call& call, const lower::LoweredProgram& lowered);

  const graph::Program& program_;
  std::size_t workspace_bytes_;
  std::vector<std::int64_t> temporary_offsets_;
  std::vector<PackedLaunch> launches_;
};

}  // namespace surefuse::runtime
