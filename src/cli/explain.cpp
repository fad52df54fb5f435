// `surefuse explain`
#include <algorithm>
#include <array>

#include "cli/launch_report.h"
#include "cli/problem.h"
#include "files/json.h"
#include "runtime/arguments.h"
#include "support/error.h"

namespace surefuse::cli {
namespace {

using files::Json;

struct Toolchain {
  std::string version;  // empty if the compiler is missing, which `explain` does not need
  std::vector<std::string> flags;
};

Toolchain find_toolchain(const plan::Target& target, const Console& console) {
  try {
    const auto compiler = backend::open_compiler(plan::with_all_instructions(target));
    return {compiler->version(), compiler->flags(backend::Format::Binary)};
  } catch (const Error& error) {
    console.note(formatted("the compiler's flags are left out: {}", error.what()));
    return {};
  }
}

std::string geometry(const lower::Launch& launch, const plan::Target& target) {
  const ir::Kernel& kernel = *launch.kernel;
  std::string text = counted(launch.blocks, "block");
  if (target.is_gpu()) text += " of " + counted(kernel.threads, "thread");
  if (kernel.cluster > 1) text += formatted(", in clusters of {}", kernel.cluster);
  if (kernel.shared_bytes > 0) text += formatted(", {} bytes of shared memory", kernel.shared_bytes);
  return text;
}

std::string tensor_table(const lower::LoweredProgram& lowered, int launch) {
  std::vector<std::array<std::string, 4>> rows{{"tensor", "memory", "compute_at", "loops"}};
  std::size_t width = rows[0][0].size();
  for (const lower::TensorReport& tensor : lowered.tensors) {
    if (tensor.launch != launch) continue;
    rows.push_back({tensor.name, tensor.memory, formatted("{}", tensor.compute_at),
                    "[" + join(tensor.loops, ", ") + "]"});
    width = std::max(width, tensor.name.size());
  }
  if (rows.size() == 1) return {};
  return "\n" + join(rows, "", [&](const auto& row) {
           return formatted("  {:{}}  {:9}  {:10}  {}\n", row[0], width, row[1], row[2], row[3]);
         });
}

std::string text_report(const Problem& problem, const plan::Target& target,
                        const lower::LoweredProgram& lowered, const Toolchain& toolchain) {
  std::string text = formatted("{} for {}: {}\n", describe(problem), target.name,
                               counted(lowered.launches.size(), "kernel"));
  if (!toolchain.version.empty()) {
    text += formatted("compiler: {}\nflags: {}\n", toolchain.version, join(toolchain.flags, " "));
  }
  for (const lower::Temporary& temporary : lowered.temporaries) {
    text += formatted("temporary {}: {}\n", temporary.name,
                      reference::spell_type(temporary.dtype, temporary.shape));
  }
  int gap = 0;
  const auto print_steps_before = [&](std::int64_t later_gap) {
    for (; gap < later_gap; ++gap) text += formatted("\nopaque step {}\n", problem.program.steps[gap].name);
  };
  for (std::size_t i = 0; i < lowered.launches.size(); ++i) {
    const lower::Launch& launch = lowered.launches[i];
    print_steps_before(launch.gap);
    text += formatted("\nkernel {}\n", launch.kernel->name);
    if (!launch.cut_reason.empty()) text += formatted("  cut:        {}\n", launch.cut_reason);
    text += formatted("  scheduler:  {}\n", launch.scheduler);
    if (!launch.parameters.empty()) text += formatted("  parameters: {}\n", launch.parameters);
    for (const std::string& reason : launch.declined) text += formatted("  declined:   {}\n", reason);
    text += formatted("  launch:     {}\n", geometry(launch, target));
    text += tensor_table(lowered, static_cast<int>(i));
  }
  print_steps_before(std::ssize(problem.program.steps));
  return text;
}

Json json_report(const Problem& problem, const plan::Target& target, const lower::LoweredProgram& lowered,
                 const Toolchain& toolchain) {
  Json report = start_report(problem);
  report["target"] = target.name;
  report["compiler"] = toolchain.version.empty() ? Json() : Json(toolchain.version);
  report["flags"] = toolchain.flags;
  report["kernels"] = files::json_list(lowered.launches, [](const lower::Launch& launch) {
    Json kernel = Json::object();
    add_geometry(kernel, launch, launch.blocks);
    kernel["scheduler"] = launch.scheduler;
    kernel["parameters"] = launch.parameters;
    kernel["declined"] = launch.declined;
    kernel["cut_reason"] = launch.cut_reason.empty() ? Json() : Json(launch.cut_reason);
    return kernel;
  });
  Json::object_t tensors;
  for (const lower::TensorReport& tensor : lowered.tensors) {
    // The names differ, so there is no need to search for each.
    tensors.emplace_back(tensor.name, Json::object({{"kernel", lowered.launches[tensor.launch].kernel->name},
                                                    {"loops", tensor.loops},
                                                    {"compute_at", tensor.compute_at},
                                                    {"memory", tensor.memory}}));
  }
  report["tensors"] = tensors;
  report["workspace_bytes"] = lowered.workspace_bytes;
  return report;
}

}  // namespace

Status explain(const Options& options, const Console& console) {
  const plan::MathOptions math = math_options(options);
  const Problem problem = load_problem(options, Unbound::Assume, console);
  const plan::Target target = chosen_target(options);
  const lower::LoweredProgram lowered = lower::lower_program(
      problem.program, runtime::default_call(problem.program, problem.symbols), target, math);
  const Toolchain toolchain = find_toolchain(target, console);
  console.out(options.json ? files::indented(json_report(problem, target, lowered, toolchain))
                           : text_report(problem, target, lowered, toolchain));
  return Status::Success;
}

}  // namespace surefuse::cli
