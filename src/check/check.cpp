#include "check/check.h"

#include <algorithm>

#include "backend/backend.h"
#include "backend/sim/sim_device.h"
#include "check/compile.h"
#include "check/launch.h"
#include "reference/reference.h"
#include "support/error.h"
#include "support/files.h"

namespace surefuse::check {
namespace {

using reference::HostTensor;

// Unoptimized code runs several times as many, so this keeps the second launch to some seconds.
constexpr std::uint64_t kMostInstructionsToRunAgain = 5'000'000;
// With the moves of its fragments, a product takes as long as this many others.
constexpr std::uint64_t kMatrixInstructionCost = 200;

/// The tensors in a device's memory. Even an empty one has an address, so that a finding can name it.
class Workspace {
 public:
  Workspace(backend::Device& device, const std::vector<Tensor>& tensors) : device_(device) {
    for (const Tensor& tensor : tensors) {
      const std::vector<std::byte>& bytes = tensor.values.bytes;
      addresses_.push_back(memory_.emplace_back(device, bytes.size() + 1).data());
      if (!bytes.empty()) device.upload(addresses_.back(), bytes.data(), bytes.size());
    }
  }

  std::span<void* const> addresses() const { return addresses_; }

  void download_results(std::vector<Tensor>& tensors) const {
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      std::vector<std::byte>& bytes = tensors[i].values.bytes;
      if (tensors[i].role != sim::Role::Input && !bytes.empty())
        device_.download(bytes.data(), addresses_[i], bytes.size());
    }
  }

 private:
  backend::Device& device_;
  std::vector<backend::Memory> memory_;
  std::vector<void*> addresses_;
};

/// A launch that is ready but for its code.
struct Job {
  backend::Device& device;
  const sim::Kernel& kernel;
  std::vector<Argument> arguments;
  std::optional<sim::Gpu> gpu;
  std::optional<std::uint32_t> registers;
};

struct Code {
  std::string architecture;
  std::string ptx;
};

bool holds(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

/// Unless the user has named a target, a CUDA file gets sm_90a if it needs that.
Code compile_for(const Request& request, const std::string& target) {
  if (request.source.language == Source::Language::Ptx)
    return {target == "sm_90" && holds(request.source.text, "sm_90a") ? "sm_90a" : target,
            request.source.text};
  const bool may_choose = target == "sm_90" && !request.device.starts_with("sim:");
  const auto needs_hopper = [&](std::string_view text) {
    return may_choose &&
           (holds(text, "wgmma.") || holds(text, "setmaxnreg.") || holds(text, "tensormap.replace"));
  };
  if (!needs_hopper(request.source.text)) {
    std::string ptx = compile_to_ptx(request.source, target, Build::Optimized);
    if (!needs_hopper(ptx)) return {target, std::move(ptx)};
  }
  return {"sm_90a", compile_to_ptx(request.source, "sm_90a", Build::Optimized)};
}

std::string why_stopped(const sim::Outcome& outcome) {
  if (outcome.trap) return outcome.trap->message;
  return outcome.ending == sim::Ending::Stuck ? "the kernel never finishes" : "";
}

void run_in_simulator(const Job& job, const sim::Module& module, Report& report) {
  const Workspace workspace(job.device, report.tensors);
  sim::Launch launch{report.grid, report.block};
  launch.dynamic_shared_bytes = report.shared_bytes;
  launch.gpu = job.gpu;
  launch.registers = job.registers;
  launch.parameters = pack_arguments(job.device, job.kernel, job.arguments, workspace.addresses());
  launch.log_accesses = true;
  for (std::size_t i = 0; i < report.tensors.size(); ++i) {
    const Tensor& tensor = report.tensors[i];
    // A kernel may leave alone the elements that are to stay as they are.
    const sim::Role role = tensor.filled ? sim::Role::InOut : tensor.role;
    launch.buffers.push_back({tensor.name, workspace.addresses()[i], tensor.values.bytes.size(), role});
  }
  report.outcome = module.launch(job.kernel.name, launch);
  report.accesses_checked = true;
  report.stopped = why_stopped(report.outcome);
  workspace.download_results(report.tensors);
}

void run_on_gpu(const Job& job, const std::string& ptx, Report& report) {
  const Workspace workspace(job.device, report.tensors);
  backend::Entry entry{job.kernel.name, static_cast<int>(report.block.x), report.shared_bytes};
  entry.threads_y = static_cast<int>(report.block.y);
  entry.threads_z = static_cast<int>(report.block.z);
  for (const sim::Parameter& parameter : job.kernel.parameters)
    entry.parameter_offsets.push_back(parameter.offset);
  const std::vector<std::byte> parameters =
      pack_arguments(job.device, job.kernel, job.arguments, workspace.addresses());
  backend::Launch launch{.blocks = report.grid.x, .parameters = parameters};
  launch.blocks_y = report.grid.y;
  launch.blocks_z = report.grid.z;
  const std::unique_ptr<backend::Kernel> kernel = job.device.load(entry, ptx);
  kernel->launch(launch);
  try {
    job.device.synchronize(nullptr);
  } catch (const Error& error) {
    report.stopped = error.what();
    return;
  }
  workspace.download_results(report.tensors);
}

/// An optimizer moves a read whose value is not always used to where it is used, which hides a missing guard
/// until the kernel or the compiler changes. It also merges the store before an early return with the one at
/// the end, and the threads that return then seem to skip the barriers between.
bool optimizer_may_mislead(const sim::Outcome& outcome) {
  return outcome.ending == sim::Ending::Finished && outcome.omitted_findings == 0 &&
         std::all_of(outcome.findings.begin(), outcome.findings.end(),
                     [](const sim::Finding& finding) { return finding.skipped; });
}

/// Runs the source again without optimization. `unrun` is the report as it was before the first launch.
void check_as_written(const Request& request, const Job& job, const Code& code, Report unrun,
                      Report& report) {
  constexpr std::string_view kOnlyOptimized = "only the optimized code was checked";
  const sim::Outcome& first = report.outcome;
  if (first.warp_instructions + kMatrixInstructionCost * first.matrix_instructions >
      kMostInstructionsToRunAgain) {
    report.notes.push_back(
        formatted("{}, since the launch is large; a smaller one is checked as written too", kOnlyOptimized));
    return;
  }
  if (holds(code.ptx, "wgmma.mma_async")) {
    report.notes.push_back(
        formatted("{}, since wgmma needs its accumulators kept in registers", kOnlyOptimized));
    return;
  }
  try {
    const sim::Module module(compile_to_ptx(request.source, code.architecture, Build::AsWritten),
                             request.source.name + " (as PTX)");
    run_in_simulator(job, module, unrun);
  } catch (const Error& error) {
    report.notes.push_back(formatted("{}: {}", kOnlyOptimized, error.what()));
    return;
  }
  if (unrun.outcome.clean()) report.outcome.findings.clear();
  if (unrun.accesses_pass() || !report.accesses_pass()) return;
  report.outcome = std::move(unrun.outcome);
  report.notes.emplace_back(
      "these faults are in the kernel as it is written; the optimizer happens to hide them");
}

/// A compiler makes the name of the source absolute. This puts back the one that the user gave.
void restore_source_name(const Source& source, sim::Outcome& outcome) {
  const std::string tail = source.name.substr(source.name.rfind('/') + 1);
  const auto restore = [&](sim::Site& site) {
    if (site.source_file.ends_with("/" + tail)) site.source_file = source.name;
  };
  for (sim::Finding& finding : outcome.findings) {
    if (finding.site) restore(*finding.site);
    if (finding.other) restore(*finding.other);
  }
  if (outcome.trap) restore(outcome.trap->site);
}

/// PTX can name any file, so only those that look like source are opened.
std::string text_of_source_file(const Source& source, const std::string& path) {
  if (source.language == Source::Language::Cuda && path == source.name) return source.text;
  constexpr std::string_view kExtensions[] = {".cu", ".cuh", ".h", ".hpp", ".py"};
  const bool is_source = std::any_of(std::begin(kExtensions), std::end(kExtensions),
                                     [&](std::string_view extension) { return path.ends_with(extension); });
  try {
    return is_source && is_file(path) ? read_file(path) : "";
  } catch (const Error&) {
    return "";  // the finding still has the line's number
  }
}

std::string line_of(std::string_view text, int number) {
  for (int line = 1; line < number && !text.empty(); ++line) {
    text.remove_prefix(std::min(text.find_first_of("\r\n"), text.size() - 1));
    text.remove_prefix(text.starts_with("\r\n") ? 2 : 1);
  }
  text = text.substr(0, text.find_first_of("\r\n"));
  return std::string(text.substr(std::min(text.find_first_not_of(" \t"), text.size())));
}

void quote_source_lines(const Source& source, Report& report) {
  for (const Entry& entry : entries_of(report)) {
    if (!entry.site) continue;
    const sim::Site& site = *entry.site;
    if (site.source_line > 0) {
      report.source_lines[{site.source_file, site.source_line}] =
          line_of(text_of_source_file(source, site.source_file), site.source_line);
    } else if (source.language == Source::Language::Ptx) {
      report.source_lines[{"", site.ptx_line}] = line_of(source.text, site.ptx_line);
    }
  }
}

std::vector<Tensor> tensors_of(const graph::Program& spec, std::span<const std::int64_t> symbols,
                               std::vector<HostTensor> inputs) {
  std::vector<Tensor> tensors;
  for (std::size_t i = 0; i < inputs.size(); ++i)
    tensors.push_back({spec.inputs[i].name, sim::Role::Input, std::move(inputs[i])});
  std::vector<HostTensor> outputs = reference::poisoned_outputs(spec, symbols);
  for (std::size_t i = 0; i < outputs.size(); ++i)
    tensors.push_back({spec.outputs[i].name, sim::Role::Output, std::move(outputs[i])});
  return tensors;
}

void compare_results(const Request& request, std::vector<HostTensor> expected, std::size_t first_output,
                     Report& report) {
  for (std::size_t i = 0; i < expected.size(); ++i) {
    Comparison comparison{first_output + i, std::move(expected[i])};
    comparison.tolerance =
        tolerance_for(comparison.expected, request.relative_tolerance, request.absolute_tolerance);
    comparison.mismatches =
        find_mismatches(report.tensors[comparison.tensor].values, comparison.expected, comparison.tolerance);
    report.comparisons.push_back(std::move(comparison));
  }
}

void validate(const Request& request) {
  for (const std::optional<double> tolerance : {request.relative_tolerance, request.absolute_tolerance}) {
    if (tolerance && !(*tolerance >= 0)) fail("a tolerance must be at least 0, but got {}", *tolerance);
  }
  if (request.shared_bytes < 0) fail("shared memory cannot have {} bytes", request.shared_bytes);
  if (!request.device.starts_with("sim") && !request.device.starts_with("cuda"))
    fail("a kernel is checked on device sim or cuda, and not on '{}'", request.device);
}

}  // namespace

Report check_kernel(const Request& request, const graph::Program& spec, std::span<const std::int64_t> symbols,
                    std::vector<HostTensor> inputs, std::vector<HostTensor> expected) {
  validate(request);
  const std::shared_ptr<backend::Device> device = backend::open_device(request.device);
  if (device->target().kind != plan::Target::Kind::Cuda)
    fail("a kernel is checked for an NVIDIA target such as sm_90, and not for {}", device->target().name);
  const Source& source = request.source;
  const bool is_cuda = source.language == Source::Language::Cuda;
  const Code code = compile_for(request, device->target().name);
  const sim::Module module(code.ptx, is_cuda ? source.name + " (as PTX)" : source.name);
  const sim::Kernel& kernel = choose_kernel(module, request);

  Report report{source.name, plain_name(kernel.name), spec.source_name, device->name()};
  report.grid = choose_grid(request, spec, symbols);
  report.block = choose_block(request, kernel);
  report.shared_bytes = request.shared_bytes;
  if (expected.empty()) expected = reference::evaluate(spec, symbols, inputs);
  report.tensors = tensors_of(spec, symbols, std::move(inputs));
  Job job{*device, kernel, bind_arguments(request, kernel, spec, symbols, report.tensors)};
  for (const Argument& argument : job.arguments) report.arguments.push_back(argument.label);

  if (device->checks_regions()) {
    if (request.device != "sim") job.gpu = backend::simulated_gpu(device->target());
    // Given a bound on the block, the assembler keeps within what such a block can have.
    if (report.block.count() > sim::kThreadsThatAlwaysFit && !kernel.required_block && !kernel.largest_block)
      job.registers = count_registers(source, code.ptx, kernel.name, code.architecture);
    Report unrun = is_cuda ? report : Report{};
    run_in_simulator(job, module, report);
    if (is_cuda && optimizer_may_mislead(report.outcome))
      check_as_written(request, job, code, std::move(unrun), report);
  } else {
    run_on_gpu(job, code.ptx, report);
  }
  if (report.stopped.empty()) compare_results(request, std::move(expected), spec.inputs.size(), report);
  if (is_cuda) restore_source_name(source, report.outcome);
  quote_source_lines(source, report);
  return report;
}

}  // namespace surefuse::check
