// A program on a device: the runtime's entry, and what `CompiledProgram` wraps.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "backend/backend.h"
#include "fuse/call.h"
#include "graph/program.h"
#include "lower/lower_program.h"
#include "plan/math.h"
#include "runtime/arguments.h"
#include "runtime/kernel_store.h"
#include "runtime/launch_plan.h"
#include "surefuse/runtime.h"

namespace surefuse::runtime {

class CallRange;

/// Applies `SUREFUSE_DISABLE_FMA`. `Executable` does that itself; whoever lowers without one must.
plan::MathOptions with_environment(plan::MathOptions math);

struct RunOptions {
  backend::Stream stream = nullptr;
  std::span<const SymbolValue> symbols;
  /// The caller's memory for the temporaries: `LoweredProgram::workspace_bytes` at a multiple of 256.
  /// Without it they are allocated on the stream.
  std::optional<std::span<std::byte>> workspace;
  /// In place of `workspace`: gives such memory, and is called only if there are temporaries.
  std::function<void*(std::size_t bytes)> allocate_workspace;
};

/// Totals since an `Executable` was made. The times are by the wall clock.
struct Statistics {
  int plans = 0;
  int kernels_compiled = 0;  // now or, for those in the disk cache, by an earlier run
  int kernels_from_cache = 0;
  double lower_seconds = 0;
  double compile_seconds = 0;  // emitting, the downstream compiler and loading
};

/// Any number of threads may use one at once.
class Executable {
 public:
  /// Programs that share a store compile an equal kernel once.
  Executable(graph::Program program, std::shared_ptr<KernelStore> kernels, plan::MathOptions math);
  Executable(graph::Program program, std::shared_ptr<backend::Device> device, plan::MathOptions math);
  ~Executable();

  const graph::Program& program() const;
  backend::Device& device() const;
  const plan::MathOptions& math() const;

  /// The launches of a call, from `describe_call` or `default_call`. Compiles nothing.
  lower::LoweredProgram lower(const fuse::Call& call) const;

  /// Compiles the kernels of `lower(call)`. The plan is not kept, and must not outlive the executable.
  LaunchPlan compile(const fuse::Call& call, const lower::LoweredProgram& lowered);

  /// Compiles what `run` would need for each call, and gives the bytes of the largest workspace.
  std::size_t prepare(const CallRange& calls);
  /// For `run` alone.
  void forbid_compiling();

  /// As `CompiledProgram::run`. Opaque steps do nothing, and what they give are inputs like the others.
  /// A call like an earlier one only packs parameters and launches.
  void run(List<Argument> inputs, List<Buffer> outputs, const RunOptions& options = {});

  Statistics statistics() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace surefuse::runtime
