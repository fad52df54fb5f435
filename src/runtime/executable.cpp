#include "runtime/executable.h"

#include <cctype>
#include <mutex>

#include "runtime/launch_plan.h"
#include "runtime/plan_table.h"
#include "runtime/signature.h"
#include "support/environment.h"
#include "support/error.h"
#include "support/files.h"
#include "support/fork.h"
#include "support/hash.h"
#include "support/stopwatch.h"
#include "text/print.h"

namespace surefuse::runtime {
namespace {

/// The hash keeps apart programs of one name, and lets an equal one replace its own file.
void save_program(const graph::Program& program, const std::string& folder) {
  std::string stem = stem_of(program.source_name).substr(0, 64);
  std::erase_if(stem, [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '_'; });
  const std::string text = text::print(program);
  create_folders(folder);
  write_file(formatted("{}/{}_{:016x}.fuse", folder, stem.empty() ? "program" : stem, stable_hash(text)),
             text);
}

void check_workspace(std::span<std::byte> workspace, std::size_t needed) {
  if (workspace.size() < needed)
    fail("the workspace has {} bytes, and the call needs {}", workspace.size(), needed);
  if (reinterpret_cast<std::uintptr_t>(workspace.data()) % backend::kAlignment != 0) {
    fail("the address of the workspace must be a multiple of {}", backend::kAlignment);
  }
}

}  // namespace

plan::MathOptions with_environment(plan::MathOptions math) {
  const std::string disable = environment_variable("SUREFUSE_DISABLE_FMA").value_or("0");
  if (disable != "0" && disable != "1") fail("SUREFUSE_DISABLE_FMA must be 0 or 1, not '{}'", disable);
  if (disable == "1") math.fma = false;
  return math;
}

struct Executable::State {
  lower::LoweredProgram lower(const fuse::Call& call) const {
    return lower::lower_program(program, call, kernels->device().target(), math, &kernels->memo());
  }

  LaunchPlan compile(const fuse::Call& call, const lower::LoweredProgram& lowered) {
    const ForkGuard guard;
    const Stopwatch stopwatch;
    std::vector<const ir::Kernel*> needed;
    needed.reserve(lowered.launches.size());
    for (const lower::Launch& launch : lowered.launches) needed.push_back(launch.kernel.get());
    const KernelStore::Loaded loaded = kernels->load(needed);

    const std::lock_guard lock(statistics_mutex);
    statistics.plans += 1;
    statistics.kernels_compiled += loaded.made;
    statistics.kernels_from_cache += loaded.from_cache;
    statistics.compile_seconds += stopwatch.seconds();
    return {program, call, lowered, loaded};
  }

  std::shared_ptr<const LaunchPlan> make_plan(const fuse::Call& call) {
    const ForkGuard guard;
    const Stopwatch stopwatch;
    const lower::LoweredProgram lowered = lower(call);
    const double lower_seconds = stopwatch.seconds();
    auto plan = std::make_shared<const LaunchPlan>(compile(call, lowered));

    const std::lock_guard lock(statistics_mutex);
    statistics.lower_seconds += lower_seconds;
    return plan;
  }

  std::shared_ptr<const LaunchPlan> plan_for(List<Argument> inputs, List<Buffer> outputs,
                                             List<SymbolValue> symbols) {
    const Signature signature(inputs, outputs, symbols);
    std::shared_ptr<const LaunchPlan> plan = plans.find(signature.bytes());
    if (!plan) {
      plan = make_plan(describe_call(program, inputs, outputs, symbols));
      plans.add(signature.bytes(), plan);
    }
    return plan;
  }

  const graph::Program program;
  const std::shared_ptr<KernelStore> kernels;
  const plan::MathOptions math;
  PlanTable plans;
  Mutex statistics_mutex;
  Statistics statistics;
};

Executable::Executable(graph::Program program, std::shared_ptr<KernelStore> kernels, plan::MathOptions math)
    : state_(new State{std::move(program), std::move(kernels), with_environment(math)}) {
  if (const auto folder = environment_variable("SUREFUSE_PROGRAM_DIR"))
    save_program(state_->program, *folder);
}

Executable::Executable(graph::Program program, std::shared_ptr<backend::Device> device,
                       plan::MathOptions math)
    : Executable(std::move(program), std::make_shared<KernelStore>(std::move(device)), math) {}

Executable::~Executable() = default;

const graph::Program& Executable::program() const { return state_->program; }
backend::Device& Executable::device() const { return state_->kernels->device(); }
const plan::MathOptions& Executable::math() const { return state_->math; }

lower::LoweredProgram Executable::lower(const fuse::Call& call) const { return state_->lower(call); }

LaunchPlan Executable::compile(const fuse::Call& call, const lower::LoweredProgram& lowered) {
  return state_->compile(call, lowered);
}

void Executable::prepare(List<Argument> inputs, List<Buffer> outputs, List<SymbolValue> symbols) {
  state_->plan_for(inputs, outputs, symbols);
}

void Executable::run(List<Argument> inputs, List<Buffer> outputs, const RunOptions& options) {
  const std::shared_ptr<const LaunchPlan> plan = state_->plan_for(inputs, outputs, options.symbols);
  const std::size_t bytes = plan->workspace_bytes();
  std::span<std::byte> workspace = options.workspace;
  if (options.allocate_workspace && bytes > 0) {
    workspace = {static_cast<std::byte*>(options.allocate_workspace(bytes)), bytes};
  }

  const bool given = workspace.data() != nullptr;
  if (given) check_workspace(workspace, bytes);
  const backend::Memory allocated(device(), given ? 0 : bytes, options.stream);
  plan->run({inputs, outputs, given ? workspace.data() : allocated.data(), options.stream});
}

Statistics Executable::statistics() const {
  const std::lock_guard lock(state_->statistics_mutex);
  return state_->statistics;
}

}  // namespace surefuse::runtime
