// `surefuse emit`
#include "emit/emit.h"

#include <set>

#include "cli/launch_report.h"
#include "cli/problem.h"
#include "cli/progress.h"
#include "cli/values.h"
#include "files/json.h"
#include "graph/binding.h"
#include "runtime/arguments.h"
#include "runtime/native/launch_file.h"
#include "support/error.h"
#include "support/files.h"

namespace surefuse::cli {
namespace {

using backend::Format;
using files::Json;

struct Emitted {
  const lower::Launch* launch;
  backend::Compiled compiled;
};

Json parameter_json(const Problem& problem, const lower::LoweredProgram& lowered,
                    const runtime::KernelParameter& parameter, const lower::Argument& argument) {
  using Kind = lower::Argument::Kind;
  Json json = Json::object({{"name", parameter.name}, {"dtype", name_of(parameter.dtype)}});
  if (argument.kind == Kind::Size) {
    json["kind"] = "size";
    json["value"] = argument.value;
  } else if (argument.kind == Kind::Temporary) {
    const lower::Temporary& temporary = lowered.temporaries[argument.value];
    json["kind"] = "temporary";
    json["shape"] = temporary.shape;
    json["workspace_offset"] = temporary.byte_offset;
  } else {
    const bool is_input = argument.kind == Kind::Input;
    const graph::NamedValue& tensor =
        (is_input ? problem.program.inputs : problem.program.outputs)[argument.value];
    json["kind"] = !parameter.is_pointer ? "scalar" : is_input ? "input" : "output";
    json["tensor"] = tensor.name;
    json["shape"] = graph::concrete_shape(problem.program[tensor.value].shape, problem.symbols);
  }
  return json;
}

/// A kernel serves a whole class of sizes, so the number is a formula of its parameters if it depends on
/// them.
Json blocks_for_any_sizes(const lower::Launch& launch,
                          const std::vector<runtime::KernelParameter>& parameters) {
  if (launch.grid.constant()) return launch.blocks;
  std::vector<std::string> sizes;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (launch.arguments[i].kind == lower::Argument::Kind::Size) sizes.push_back(parameters[i].name);
  }
  return graph::to_string(launch.grid, [&](graph::Variable size) { return sizes[size.id]; });
}

static_assert(runtime::kLaunchFileVersion == kReportVersion, "KERNEL.json is a report and a launch file");

/// What `KERNEL.json` holds: all that it takes to launch the kernel.
Json manifest(const Problem& problem, const plan::Target& target, const lower::LoweredProgram& lowered,
              const Emitted& emitted) {
  const lower::Launch& launch = *emitted.launch;
  Json json = start_report(problem);
  json["target"] = target.name;
  const std::vector<runtime::KernelParameter> declared = runtime::parameters_of(*launch.kernel);
  add_geometry(json, launch, blocks_for_any_sizes(launch, declared));
  Json parameters = Json::array();
  for (std::size_t i = 0; i < launch.arguments.size(); ++i) {
    parameters.push_back(parameter_json(problem, lowered, declared[i], launch.arguments[i]));
  }
  json["parameters"] = parameters;
  if (emitted.compiled.registers) json["registers"] = *emitted.compiled.registers;
  if (emitted.compiled.spill_bytes) json["spill_bytes"] = *emitted.compiled.spill_bytes;
  return json;
}

/// A kernel that is launched twice comes once.
std::vector<Emitted> emit_kernels(const lower::LoweredProgram& lowered, const plan::Target& target,
                                  Format format, const Console& console) {
  const auto compiler =
      format == Format::Source ? nullptr : backend::open_compiler(plan::with_all_instructions(target));
  Progress progress(console);
  std::set<std::string_view> names;
  std::vector<Emitted> kernels;
  for (const lower::Launch& launch : lowered.launches) {
    const std::string& name = launch.kernel->name;
    if (!names.insert(name).second) continue;
    if (compiler) progress.show("compiling " + name);
    const std::string source = emit::source(*launch.kernel, target);
    kernels.push_back(
        {&launch, compiler ? compiler->compile(name, source, format) : backend::Compiled{source}});
  }
  return kernels;
}

}  // namespace

Status emit_code(const Options& options, const Console& console) {
  enum : std::uint8_t { kIr = 3, kPlan, kGroups };
  const std::size_t chosen =
      choice("--format", options.format, {"source", "ptx", "binary", "ir", "plan", "groups"});
  const Format format = chosen >= kIr ? Format::Source : static_cast<Format>(chosen);
  const plan::MathOptions math = math_options(options);
  const Problem problem = load_problem(options, Unbound::Assume, console);
  const plan::Target target = chosen_target(options);
  const fuse::Call call = runtime::default_call(problem.program, problem.symbols);
  if (chosen >= kPlan) {
    if (options.json || !options.out.empty())
      fail("--format {} takes neither --json nor --out", options.format);
    const plan::Plan plan = lower::plan_call(problem.program, call, target, math);
    console.out(chosen == kPlan ? plan::to_string(plan)
                                : join(lower::fuse_call(problem.program, call, plan).groups, "\n",
                                       [](const fuse::Group& group) { return fuse::to_string(group); }));
    return Status::Success;
  }
  const std::string_view extension = chosen == kIr ? "ir" : backend::file_extension(target, format);
  const lower::LoweredProgram lowered = lower::lower_program(problem.program, call, target, math);
  std::vector<Emitted> kernels = emit_kernels(lowered, target, format, console);
  for (Emitted& kernel : kernels) {
    if (chosen == kIr) kernel.compiled.code = ir::to_string(*kernel.launch->kernel);
  }

  if (!options.out.empty()) {
    create_folders(options.out);
  } else if (format == Format::Binary && (options.json || console.out_is_terminal || kernels.size() > 1)) {
    fail("--format binary needs --out DIR, unless one kernel goes straight to a file or a pipe");
  } else if (kernels.size() != 1 && !options.json) {
    console.note(
        formatted("the program has {}; --out DIR gives each a file", counted(kernels.size(), "kernel")));
  }

  Json list = Json::array();
  for (const Emitted& kernel : kernels) {
    Json json = manifest(problem, target, lowered, kernel);
    if (options.out.empty()) {
      if (!options.json) console.out(kernel.compiled.code);
      json["code"] = kernel.compiled.code;
    } else {
      const std::string stem = formatted("{}/{}.", options.out, kernel.launch->kernel->name);
      write_file(stem + std::string(extension), kernel.compiled.code);
      write_file(stem + "json", files::indented(json));
      if (!options.json) console.out(formatted("{}{}\n{}json\n", stem, extension, stem));
      json["file"] = stem + std::string(extension);
    }
    list.push_back(json);
  }
  if (options.json)
    console.out(files::indented(Json::object({{"version", kReportVersion}, {"kernels", list}})));
  return Status::Success;
}

}  // namespace surefuse::cli
