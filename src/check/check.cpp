#include "check/check.h"

#include <algorithm>

#include "backend/backend.h"
#include "backend/sim/sim_device.h"
#include "check/arguments.h"
#include "check/compile.h"
#include "check/judge.h"
#include "check/launch.h"
#include "check/simulation.h"
#include "check/source_lines.h"
#include "support/error.h"
#include "support/parallel.h"

namespace surefuse::check {
namespace {

// This keeps each further launch to some seconds, though unoptimized code runs several times as many.
constexpr std::uint64_t kMostInstructionsToRunAgain = 5'000'000;
// With the moves of its fragments, a product takes as long as this many others.
constexpr std::uint64_t kMatrixInstructionCost = 200;
constexpr std::uint64_t kWgmmaCost = 1600;
// How many kinds of input a large launch gets by default.
constexpr std::size_t kKindsOfALargeLaunch = 2;
// Kinds of input run side by side only if the tensors of each are this small.
constexpr std::size_t kMostBytesSideBySide = 16 << 20;

/// The launch on one kind of input.
struct Attempt {
  Trial trial;
  Report unrun;
  std::vector<Argument> arguments;
  std::optional<Report> quick;  // from a run that looked for no races
};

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

bool holds(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

/// An optimizer moves a read whose value is not always used to where it is used, which hides a missing guard
/// until the kernel or the compiler changes. It also merges the store before an early return with the one at
/// the end, and the threads that return then seem to skip the barriers between.
bool optimizer_may_mislead(const Report& report) {
  const sim::Outcome& outcome = report.outcome;
  return outcome.ending == sim::Ending::Finished && outcome.omitted_findings == 0 &&
         std::all_of(outcome.findings.begin(), outcome.findings.end(),
                     [&](const sim::Finding& finding) { return finding.skipped || report.allows(finding); });
}

std::shared_ptr<backend::Device> open_checked_device(const Request& request) {
  for (const std::optional<double> tolerance : {request.relative_tolerance, request.absolute_tolerance}) {
    if (tolerance && !(*tolerance >= 0)) fail("a tolerance must be at least 0, but got {}", *tolerance);
  }
  if (request.shared_bytes < 0) fail("shared memory cannot have {} bytes", request.shared_bytes);
  if (!request.device.starts_with("sim") && !request.device.starts_with("cuda"))
    fail("a kernel is checked on device sim or cuda, and not on '{}'", request.device);
  std::shared_ptr<backend::Device> device = backend::open_device(request.device);
  require_nvidia(device->target());
  return device;
}

class Checker {
 public:
  Checker(const Request& request, const Spec& spec)
      : request_(request),
        spec_(spec),
        device_(open_checked_device(request)),
        code_(compile_request(request, device_->target().name)),
        module_(load(code_.ptx)),
        kernel_(choose_kernel(module_, request.source.name, code_.kernel)),
        grid_(choose_grid(request, spec)),
        block_(choose_block(request, kernel_)),
        judge_(request, spec, holds(code_.ptx, ".tf32")) {
    if (!device_->checks_regions()) {
      if (!spec.evaluate) fail("on a GPU only the results are judged, so it needs a spec");
      if (request.cluster && request.cluster != kernel_.required_cluster)
        fail("a cluster size that is given at launch needs the simulator");
    } else if (block_.count() > sim::kThreadsThatAlwaysFit && !kernel_.required_block &&
               !kernel_.largest_block) {
      // Given a bound on the block, the assembler keeps within what such a block can have.
      registers_ = count_registers(code_.source, code_.ptx, kernel_.name, code_.architecture);
    }
  }

  Report run() {
    std::optional<Report> shown;
    std::vector<InputKind> tried;
    std::vector<std::string> notes;
    for (std::span<const InputKind> kinds = kinds_to_try(); !kinds.empty() && (!shown || shown->passed());) {
      const bool has_enough =
          request_.input_kinds.empty() && tried.size() >= kKindsOfALargeLaunch && !judge_.lacks_evidence();
      if (shown && has_enough && is_large(shown->outcome)) {
        notes.push_back(
            formatted("only {} inputs were tried, since the launch is large; --input-kinds names more",
                      join(tried, " and ", [](InputKind each) { return name_of(each); })));
        break;
      }
      const std::size_t count = tried.size() > 1 && fits_side_by_side(*shown) ? kinds.size() : 1;
      for (Attempt& attempt : start_attempts(kinds.first(count), notes)) {
        Report report = finish(attempt, !shown);
        tried.push_back(attempt.trial.kind);
        if (!shown || !report.passed()) shown = std::move(report);
        if (!shown->passed()) break;
      }
      kinds = kinds.subspan(count);
    }
    if (!shown) fail("no input can be of these kinds: {}", notes.empty() ? "none is random" : notes[0]);

    Report& report = *shown;
    if (report.input_kind) report.input_kinds = std::move(tried);
    report.notes.insert(report.notes.end(), notes.begin(), notes.end());
    if (report.passed()) {
      judge_.mark_lack_of_evidence(report);
    } else if (report.input_kind && (report.input_kind != InputKind::Small || report.accesses_pass())) {
      report.notes.push_back(formatted(
          "it failed on {0} inputs; repeat that with --input-kinds {0} --seed {1}, or in Python with "
          "input_kinds=[\"{0}\"], seed={1}",
          name_of(*report.input_kind), spec_.seed));
    }
    quote_source_lines(request_.source, report);
    return std::move(report);
  }

 private:
  bool is_cuda() const { return request_.source.language == Source::Language::Cuda; }

  bool uses_wgmma() const { return holds(code_.ptx, "wgmma.mma_async"); }

  bool is_large(const sim::Outcome& outcome) const {
    const std::uint64_t cost = uses_wgmma() ? kWgmmaCost : kMatrixInstructionCost;
    return outcome.warp_instructions + cost * outcome.matrix_instructions > kMostInstructionsToRunAgain;
  }

  /// Only a kernel whose accesses have not depended on its input, since the others are run twice.
  bool fits_side_by_side(const Report& report) const {
    std::size_t bytes = 0;
    for (const Tensor& tensor : report.tensors) bytes += tensor.values.bytes.size();
    return usual_accesses_ && !is_large(report.outcome) && bytes <= kMostBytesSideBySide;
  }

  sim::Module load(const std::string& ptx) const {
    return sim::Module(ptx, request_.source.name + (is_cuda() ? " (as PTX)" : ""));
  }

  std::span<const InputKind> kinds_to_try() const {
    if (request_.input_kinds.empty()) return kInputKinds;
    return request_.input_kinds;
  }

  std::optional<Trial> prepare(InputKind kind, std::vector<std::string>& notes) const {
    try {
      return judge_.prepare(kind);
    } catch (const Error& error) {
      notes.push_back(formatted("the spec does not take {} inputs: {}", name_of(kind), error.what()));
      return std::nullopt;
    }
  }

  Report start_report(const Trial& trial) const {
    Report report{request_.source.name, plain_name(kernel_.name), spec_.name, device_->name(), grid_, block_,
                  request_.cluster,     request_.shared_bytes};
    report.seed = spec_.seed;
    report.waivers = request_.waivers;
    const sim::Role role = spec_.evaluate ? sim::Role::Input : sim::Role::InOut;
    for (std::size_t i = 0; i < trial.inputs.size(); ++i) {
      report.tensors.push_back({spec_.inputs[i].name, role, trial.inputs[i]});
      if (spec_.inputs[i].is_random) report.input_kind = trial.kind;
    }
    for (const Operand& output : spec_.outputs) {
      report.tensors.push_back({output.name, sim::Role::Output,
                                reference::HostTensor::poisoned(output.values.dtype, output.values.shape)});
    }
    return report;
  }

  std::vector<Attempt> start_attempts(std::span<const InputKind> kinds,
                                      std::vector<std::string>& notes) const {
    std::vector<Attempt> attempts;
    for (const InputKind kind : kinds) {
      std::optional<Trial> trial = prepare(kind, notes);
      if (!trial) continue;
      Report unrun = start_report(*trial);
      std::vector<Argument> arguments = bind_arguments(request_, kernel_, spec_, unrun);
      attempts.push_back({std::move(*trial), std::move(unrun), std::move(arguments)});
    }
    // Finding races takes much of the time, and most kernels touch the same addresses on any input.
    run_in_parallel(usual_accesses_ ? attempts.size() : 0, [&](std::size_t i) {
      Attempt& attempt = attempts[i];
      run_in_simulator(module_, attempt.arguments, attempt.quick.emplace(attempt.unrun), false);
    });
    return attempts;
  }

  Report finish(Attempt& attempt, bool is_first) {
    auto& [trial, unrun, arguments, quick] = attempt;
    Report report = quick ? std::move(*quick) : unrun;
    if (device_->checks_regions()) {
      if (!usual_accesses_ || report.outcome.access_digest != usual_accesses_ || !report.outcome.clean()) {
        report = unrun;
        run_in_simulator(module_, arguments, report);
        usual_accesses_ =
            is_first && report.outcome.clean() ? std::optional(report.outcome.access_digest) : std::nullopt;
      }
      if (is_cuda() && optimizer_may_mislead(report) && (is_first || !report.accesses_pass()))
        check_as_written(arguments, std::move(unrun), report);
    } else {
      run_on_gpu(arguments, report);
    }
    if (report.stopped.empty()) judge_.compare(trial, report);
    return report;
  }

  void run_in_simulator(const sim::Module& module, std::span<const Argument> arguments, Report& report,
                        bool checks_races = true) const {
    const Workspace workspace(*device_, report.tensors);
    sim::Launch launch{.checks_races = checks_races};
    if (request_.device != "sim") launch.gpu = backend::simulated_gpu(device_->target());
    launch.registers = registers_;
    launch.parameters = pack_arguments(*device_, kernel_, arguments, workspace.addresses());
    launch.log_accesses = true;
    launch.log_shared_accesses = request_.logs_shared_memory;
    launch.has_uniform_data = true;
    for (std::size_t i = 0; i < report.tensors.size(); ++i) {
      const Tensor& tensor = report.tensors[i];
      // A kernel may leave alone the elements that are to stay as they are.
      const sim::Role role = tensor.filled ? sim::Role::InOut : tensor.role;
      launch.buffers.push_back({tensor.name, workspace.addresses()[i], tensor.values.bytes.size(), role});
      launch.has_uniform_data &= tensor.role == sim::Role::Scratch || tensor.role == sim::Role::Output;
    }
    simulate(module, kernel_.name, std::move(launch), report);
    workspace.download_results(report.tensors);
  }

  void run_on_gpu(std::span<const Argument> arguments, Report& report) const {
    const Workspace workspace(*device_, report.tensors);
    backend::Entry entry{kernel_.name, static_cast<int>(block_.x), report.shared_bytes};
    entry.threads_y = static_cast<int>(block_.y);
    entry.threads_z = static_cast<int>(block_.z);
    for (const sim::Parameter& parameter : kernel_.parameters)
      entry.parameter_offsets.push_back(parameter.offset);
    const std::vector<std::byte> parameters =
        pack_arguments(*device_, kernel_, arguments, workspace.addresses());
    backend::Launch launch{.blocks = grid_.x, .parameters = parameters};
    launch.blocks_y = grid_.y;
    launch.blocks_z = grid_.z;
    const std::unique_ptr<backend::Kernel> kernel = device_->load(entry, code_.ptx);
    kernel->launch(launch);
    try {
      device_->synchronize(nullptr);
    } catch (const Error& error) {
      report.stopped = error.what();
      return;
    }
    workspace.download_results(report.tensors);
  }

  /// Runs the source again without optimization. `unrun` is the report as it was before the first launch.
  void check_as_written(std::span<const Argument> arguments, Report unrun, Report& report) {
    constexpr std::string_view kOnlyOptimized = "only the optimized code was checked";
    if (uses_wgmma()) {
      report.notes.push_back(
          formatted("{}, since wgmma needs its accumulators kept in registers", kOnlyOptimized));
      return;
    }
    if (is_large(report.outcome)) {
      report.notes.push_back(formatted(
          "{}, since the launch is large; a smaller one is checked as written too", kOnlyOptimized));
      return;
    }
    try {
      if (!as_written_)
        as_written_ = load(compile_to_ptx(code_.source, code_.architecture, Build::AsWritten));
      run_in_simulator(*as_written_, arguments, unrun);
    } catch (const Error& error) {
      report.notes.push_back(formatted("{}: {}", kOnlyOptimized, error.what()));
      return;
    }
    if (unrun.passed())
      std::erase_if(report.outcome.findings, [](const sim::Finding& finding) { return finding.skipped; });
    if (unrun.accesses_pass() || !report.accesses_pass()) return;
    report.outcome = std::move(unrun.outcome);
    report.notes.emplace_back(
        "these faults are in the kernel as it is written; the optimizer happens to hide them");
  }

  const Request& request_;
  const Spec& spec_;
  std::shared_ptr<backend::Device> device_;
  Code code_;
  sim::Module module_;
  const sim::Kernel& kernel_;
  Dim3 grid_;
  Dim3 block_;
  Judge judge_;
  std::optional<std::uint32_t> registers_;
  std::optional<sim::Module> as_written_;
  std::optional<std::uint64_t>
      usual_accesses_;  // their digest, while it has been the same and free of faults
};

}  // namespace

Report check_kernel(const Request& request, const Spec& spec) { return Checker(request, spec).run(); }

}  // namespace surefuse::check
