#include "runtime/executable.h"

#include <algorithm>
#include <atomic>
#include <cctype>
#include <mutex>

#include "runtime/call_range.h"
#include "runtime/launch_plan.h"
#include "runtime/plan_table.h"
#include "runtime/signature.h"
#include "support/environment.h"
#include "support/error.h"
#include "support/files.h"
#include "support/fork.h"
#include "support/hash.h"
#include "support/parallel.h"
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

/// One call of a range, between its lowering and its plan.
struct LoweredCall {
  std::string signature;
  fuse::Call call;
  lower::LoweredProgram lowered;  // has no launches if there is nothing left to do
  std::size_t workspace_bytes = 0;
};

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

  KernelStore::Loaded load(std::span<const ir::Kernel* const> needed) {
    const ForkGuard guard;
    const Stopwatch stopwatch;
    KernelStore::Loaded loaded = kernels->load(needed);

    const std::lock_guard lock(statistics_mutex);
    statistics.kernels_compiled += loaded.made;
    statistics.kernels_from_cache += loaded.from_cache;
    statistics.compile_seconds += stopwatch.seconds();
    return loaded;
  }

  LaunchPlan compile(const fuse::Call& call, const lower::LoweredProgram& lowered) {
    std::vector<const ir::Kernel*> needed;
    needed.reserve(lowered.launches.size());
    for (const lower::Launch& launch : lowered.launches) needed.push_back(launch.kernel.get());
    const KernelStore::Loaded loaded = load(needed);

    const std::lock_guard lock(statistics_mutex);
    statistics.plans += 1;
    return {program, call, lowered, loaded};
  }

  void require_loaded(const fuse::Call& call, const lower::LoweredProgram& lowered) const {
    for (const lower::Launch& launch : lowered.launches) {
      if (kernels->has(*launch.kernel)) continue;
      fail("compiling is forbidden, and {} was not prepared for {}", program.source_name,
           spell_call(program, call));
    }
  }

  std::shared_ptr<const LaunchPlan> make_plan(const fuse::Call& call) {
    const ForkGuard guard;
    const Stopwatch stopwatch;
    const lower::LoweredProgram lowered = lower(call);
    const double lower_seconds = stopwatch.seconds();
    if (!may_compile) require_loaded(call, lowered);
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

  LoweredCall lower_unless_planned(const CallArguments& arguments) const {
    const auto& [inputs, outputs, symbols] = arguments;
    const Signature signature(inputs, outputs, symbols);
    if (const auto plan = plans.find(signature.bytes())) return {.workspace_bytes = plan->workspace_bytes()};
    LoweredCall result{std::string(signature.bytes()), describe_call(program, inputs, outputs, symbols)};
    result.lowered = lower(result.call);
    result.workspace_bytes = result.lowered.workspace_bytes;
    return result;
  }

  std::size_t prepare(const CallRange& calls, std::int64_t first, std::int64_t count) {
    std::vector<LoweredCall> all(count);
    run_in_parallel(count, [&](std::size_t i) {
      if (const std::optional<CallArguments> arguments = calls[first + i])
        all[i] = lower_unless_planned(*arguments);
    });

    std::vector<const ir::Kernel*> needed;
    for (const LoweredCall& each : all) {
      for (const lower::Launch& launch : each.lowered.launches) needed.push_back(launch.kernel.get());
    }
    load(needed);

    std::size_t workspace_bytes = 0;
    for (const LoweredCall& each : all) {
      workspace_bytes = std::max(workspace_bytes, each.workspace_bytes);
      // More plans than the table holds would only push each other out.
      if (!each.lowered.launches.empty() && calls.size() <= PlanTable::kCapacity)
        plans.add(each.signature, std::make_shared<const LaunchPlan>(compile(each.call, each.lowered)));
    }
    return workspace_bytes;
  }

  const graph::Program program;
  const std::shared_ptr<KernelStore> kernels;
  const plan::MathOptions math;
  PlanTable plans;
  std::atomic<bool> may_compile = true;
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

std::size_t Executable::prepare(const CallRange& calls) {
  // Enough for all cores to lower and to compile, and few enough to keep in memory.
  constexpr std::int64_t kCallsAtOnce = 256;
  std::size_t workspace_bytes = 0;
  for (std::int64_t first = 0; first < calls.size(); first += kCallsAtOnce) {
    const std::int64_t count = std::min(kCallsAtOnce, calls.size() - first);
    workspace_bytes = std::max(workspace_bytes, state_->prepare(calls, first, count));
  }
  return workspace_bytes;
}

void Executable::forbid_compiling() { state_->may_compile = false; }

void Executable::run(List<Argument> inputs, List<Buffer> outputs, const RunOptions& options) {
  const std::shared_ptr<const LaunchPlan> plan = state_->plan_for(inputs, outputs, options.symbols);
  const std::size_t bytes = plan->workspace_bytes();
  std::optional<std::span<std::byte>> workspace = options.workspace;
  if (options.allocate_workspace && bytes > 0) {
    workspace.emplace(static_cast<std::byte*>(options.allocate_workspace(bytes)), bytes);
  }

  if (workspace) check_workspace(program(), inputs, outputs, *workspace, bytes);
  const backend::Memory allocated(device(), workspace ? 0 : bytes, options.stream);
  plan->run({inputs, outputs, workspace ? workspace->data() : allocated.data(), options.stream});
}

Statistics Executable::statistics() const {
  const std::lock_guard lock(state_->statistics_mutex);
  return state_->statistics;
}

}  // namespace surefuse::runtime
