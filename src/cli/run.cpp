// `surefuse run`
#include <algorithm>

#include "cli/device_call.h"
#include "cli/launch_report.h"
#include "cli/problem.h"
#include "cli/progress.h"
#include "files/json.h"
#include "files/npy.h"
#include "files/safetensors.h"
#include "files/verdict_json.h"
#include "support/error.h"
#include "support/files.h"

namespace surefuse::cli {
namespace {

using files::Json;
using files::NamedTensor;

bool is_one_file(const std::string& out) { return out.ends_with(".safetensors"); }

std::string file_for(const std::string& out, const std::string& name) {
  return is_one_file(out) ? out : formatted("{}{}{}.npy", out, out.ends_with('/') ? "" : "/", name);
}

/// Done before the work, so that a bad path costs no time.
void prepare_to_write(const std::string& out) {
  const bool means_a_file =
      out.ends_with(".npy") || out.ends_with(".npz") || out.ends_with(".pt") || out.ends_with(".pth");
  if (means_a_file && !is_folder(out)) {
    fail("--out takes a folder, which gets NAME.npy for each output, or a .safetensors file; but got {}",
         out);
  }
  create_folders(is_one_file(out) ? folder_of(out) : out);
}

std::vector<NamedTensor> with_names(const graph::Program& program,
                                    std::vector<reference::HostTensor> outputs) {
  std::vector<NamedTensor> named;
  named.reserve(outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i)
    named.push_back({program.outputs[i].name, std::move(outputs[i])});
  return named;
}

void write_outputs(const std::string& out, const std::vector<NamedTensor>& outputs) {
  if (is_one_file(out)) return files::write_safetensors(out, outputs);
  for (const auto& [name, tensor] : outputs) files::write_npy(file_for(out, name), tensor);
}

std::vector<graph::Literal> first_values(const reference::HostTensor& tensor) {
  constexpr std::int64_t kShown = 8;
  std::vector<graph::Literal> values;
  for (std::int64_t i = 0; i < std::min(tensor.size(), kShown); ++i) values.push_back(tensor.at(i));
  return values;
}

std::string output_line(const NamedTensor& output, const std::string& out) {
  const std::vector<graph::Literal> values = first_values(output.tensor);
  std::string text = join(values, ", ", [](graph::Literal value) { return reference::to_string(value); });
  if (values.size() < output.tensor.size()) text += ", ...";
  return formatted("{}: {} = {}{}\n", output.name,
                   reference::spell_type(output.tensor.dtype, output.tensor.shape),
                   output.tensor.shape.empty() ? text : "[" + text + "]",
                   out.empty() ? "" : " -> " + file_for(out, output.name));
}

Json output_json(const NamedTensor& output, const std::string& out) {
  return Json::object({{"name", output.name},
                       {"dtype", name_of(output.tensor.dtype)},
                       {"shape", output.tensor.shape},
                       {"first_values", files::json_list(first_values(output.tensor),
                                                         [](graph::Literal x) { return files::to_json(x); })},
                       {"file", out.empty() ? Json() : Json(file_for(out, output.name))}});
}

}  // namespace

Status run(const Options& options, const Console& console) {
  const plan::MathOptions math = math_options(options);
  Problem problem = load_problem(options, Unbound::Refuse, console);
  const graph::Program& program = problem.program;
  runtime::Executable executable(program, chosen_device(options), math);
  const lower::LoweredProgram lowered = executable.lower(runtime::default_call(program, problem.symbols));
  if (!options.out.empty()) prepare_to_write(options.out);

  Progress progress(console);
  progress.show("making the inputs");
  const std::vector<reference::HostTensor> inputs = problem.take_inputs();
  progress.show("compiling and running");
  std::vector<reference::HostTensor> results = DeviceCall(executable, problem.symbols, inputs).results();
  reference::Verdict verdict;
  if (options.verify) {
    progress.show("verifying");
    verdict = reference::verify(program, problem.symbols, inputs, results, {math, lowered.reduction_depths});
  }
  const std::vector<NamedTensor> outputs = with_names(program, std::move(results));
  if (!options.out.empty()) write_outputs(options.out, outputs);
  progress.clear();

  if (options.json) {
    Json report = start_report(problem);
    report["device"] = executable.device().name();
    report["kernels"] = kernel_names(lowered);
    report["outputs"] =
        files::json_list(outputs, [&](const NamedTensor& x) { return output_json(x, options.out); });
    if (options.verify) report["verify"] = files::to_json(verdict);
    console.out(files::indented(report));
  } else {
    console.out(formatted("{} on {}: {}\n", describe(problem), executable.device().name(),
                          counted(lowered.launches.size(), "kernel")));
    for (const NamedTensor& output : outputs) console.out(output_line(output, options.out));
    if (options.verify) {
      console.out(
          formatted("{}verify: {}\n", reference::to_string(verdict), verdict.passed() ? "passed" : "FAILED"));
    }
  }
  return verdict.passed() ? Status::Success : Status::Difference;
}

}  // namespace surefuse::cli
