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

class LaunchPlan {
 public:
  /// There is one kernel for each launch. The program and the kernels must outlive the plan.
  LaunchPlan(const graph::Program& program, const lower::LoweredProgram& lowered,
             const KernelStore::Loaded& loaded);

  std::size_t workspace_bytes() const { return workspace_bytes_; }

  /// For arguments with the signature that the plan was made for. Only regions are allocated.
  void run(const Bindings& bindings) const;

 private:
  /// A parameter that changes from call to call.
  struct Patch {
    enum class Source : std::uint8_t { Input, Scalar, Output, Temporary };
    Source source = Source::Input;
    backend::Region::Role role = backend::Region::Role::Input;
    std::size_t index = 0;  // of the input, the output or the temporary
    std::size_t offset = 0;
  };

  struct Step {
    const backend::Kernel* kernel = nullptr;
    std::int64_t blocks = 1;
    std::int64_t bytes_moved = 0;
    std::vector<std::byte> parameters;
    std::vector<Patch> patches;
    bool starts_early = false;
  };

  Step make_step(const lower::Launch& launch, const backend::Kernel* kernel) const;
  void refine_roles();
  void launch(const Step& step, const Bindings& bindings) const;
  graph::Literal scalar(std::size_t input, const Bindings& bindings) const;
  static const Buffer& buffer(const Patch& patch, const Bindings& bindings);
  void* address(const Patch& patch, const Bindings& bindings) const;
  backend::Region region(const Patch& patch, const Bindings& bindings) const;

  const graph::Program& program_;
  bool gives_regions_;
  std::size_t workspace_bytes_;
  std::vector<lower::Temporary> temporaries_;
  std::vector<std::size_t> integer_scalars_;
  std::vector<Step> steps_;
};

}  // namespace surefuse::runtime
