// `surefuse replay`
#include "runtime/observe/replay.h"

#include <algorithm>
#include <set>

#include "backend/cuda/driver.h"
#include "check/launch.h"
#include "cli/options.h"
#include "cli/progress.h"
#include "cli/report.h"
#include "cli/values.h"
#include "diff/buffers.h"
#include "files/json.h"
#include "intercept/real_gpu.h"
#include "intercept/replay.h"
#include "intercept/simulated/invalid_call.h"
#include "intercept/simulated/simulated_gpu.h"
#include "support/error.h"
#include "support/files.h"
#include "support/numbers.h"
#include "support/suggest.h"

namespace surefuse::cli {
namespace {

using files::DumpedLaunch;
using files::Json;

/// The whole name, or a part that only one has.
std::string choose_kernel(const std::vector<DumpedLaunch>& launches, const std::string& wanted) {
  std::set<std::string> all;
  for (const DumpedLaunch& launch : launches) all.insert(launch.kernel);
  if (all.contains(wanted)) return wanted;
  std::vector<std::string> matches(all.begin(), all.end());
  const std::string hint = suggestion(wanted, matches);
  std::erase_if(matches, [&](const std::string& name) { return name.find(wanted) == std::string::npos; });
  const auto is_other = [&](const std::string& name) { return check::plain_name(name) != wanted; };
  if (!std::ranges::all_of(matches, is_other)) std::erase_if(matches, is_other);
  if (matches.empty()) fail("the dump has no kernel '{}'{}\nIt has {:.2000}.", wanted, hint, join(all, ", "));
  if (matches.size() > 1) fail("--kernel must pick one of {:.2000}", join(matches, ", "));
  return matches[0];
}

DumpedLaunch choose_launch(const Options& options, const Console& console) {
  const std::string& folder = options.folders[0];
  if (!is_folder(folder)) fail("'{}' is not a folder", folder);
  auto manifest = files::read_manifest(folder);
  if (const auto processes = files::dumped_processes(folder);
      !manifest && !processes.empty() && !processes[0].empty()) {
    fail("'{}' holds the dumps of several processes; give one, such as '{}/{}'", folder, folder,
         processes[0]);
  }
  if (!manifest) fail("'{}' has no {}, which says how to launch its kernels", folder, files::kManifestName);
  std::vector<DumpedLaunch>& launches = *manifest;
  if (!options.launch.empty()) {
    const std::int64_t number = whole_number("--launch", options.launch, 0);
    std::erase_if(launches, [&](const DumpedLaunch& launch) { return launch.number != number; });
  }
  if (launches.empty())
    fail("'{}' holds no launch{}{}", folder, options.launch.empty() ? "" : " ", options.launch);
  const std::string kernel = choose_kernel(launches, options.kernel);
  std::erase_if(launches, [&](const DumpedLaunch& launch) { return launch.kernel != kernel; });
  if (launches.size() > 1) {
    console.note(
        formatted("taking the first of the kernel's {} launches; --launch N takes another", launches.size()));
  }
  return std::move(launches[0]);
}

/// By default where the dump was made, or in the simulator if this machine has no such GPU.
std::shared_ptr<backend::Device> choose_device(const std::string& name, const plan::Target& target) {
  const std::string simulator = "sim:" + target.name;
  if (name.empty() && !target.is_gpu()) return backend::open_device("cpu");
  auto device = backend::open_device(name == "sim" ? simulator : name);
  if (name.empty() && device->target().name != target.name) return backend::open_device(simulator);
  if (device->target().kind != target.kind) {
    fail("the dump holds a kernel for {}, which device {} cannot run", target.name, device->name());
  }
  return device;
}

struct Outcome {
  std::string device;
  std::string fault;
  std::vector<std::pair<std::string, diff::BufferDifference>> buffers;

  bool passed() const {
    return fault.empty() &&
           std::all_of(buffers.begin(), buffers.end(), [](const auto& x) { return x.second.is_equal(); });
  }
};

void compare(const std::string& folder, const DumpedLaunch& launch, const std::vector<std::string>& contents,
             Outcome& outcome) {
  for (std::size_t i = 0; i < contents.size(); ++i) {
    const files::DumpedArgument& buffer = launch.arguments[i];
    if (!buffer.is_buffer()) continue;
    const std::string dumped = files::read_dumped_buffer(folder, launch.name_of(buffer).file_name(), buffer);
    outcome.buffers.emplace_back(
        buffer.name,
        diff::compare_buffers(dumped, contents[i], diff::BufferType{buffer.dtype, buffer.shape}));
  }
}

Outcome replay_generated(const Options& options, const DumpedLaunch& launch,
                         const std::optional<std::string>& with) {
  const std::shared_ptr<backend::Device> device =
      choose_device(options.device, plan::infer_target(launch.target));
  const runtime::Replay replay(options.folders[0], launch, with, *device);
  Outcome outcome{device->name()};
  std::vector<std::string> contents;
  try {
    contents = replay.run().contents;
  } catch (const Error& error) {
    outcome.fault = error.what();
  }
  compare(options.folders[0], launch, contents, outcome);
  return outcome;
}

/// Null for the simulator, which is the default unless the machine has a GPU like the dump's.
std::unique_ptr<intercept::RealGpu> choose_gpu(const std::string& name, const DumpedLaunch& launch) {
  if (name == "sim" || name.starts_with("sim:")) return nullptr;
  const std::optional<int> ordinal = name.empty() || name == "cuda" ? 0
                                     : name.starts_with("cuda:")    ? parse_number<int>(name.substr(5))
                                                                    : std::nullopt;
  if (!ordinal) fail("the dump holds a kernel for {}, which device {} cannot run", launch.target, name);
  try {
    auto gpu = std::make_unique<intercept::RealGpu>(backend::cuda::kDriverLibrary);
    gpu->select(*ordinal);
    return !name.empty() || formatted("sm_{}", gpu->capability()) == launch.target ? std::move(gpu) : nullptr;
  } catch (const Error&) {
    if (!name.empty()) throw;
    return nullptr;
  }
}

Outcome replay_intercepted(const Options& options, const DumpedLaunch& launch,
                           const std::optional<std::string>& with) {
  const std::unique_ptr<intercept::RealGpu> real = choose_gpu(options.device, launch);
  Outcome outcome{!real ? "sim" : options.device.empty() ? "cuda" : options.device};
  intercept::SimulatedGpu simulated(
      intercept::Reporter({}, [&](const std::string& /*subject*/, const intercept::Reporter::Told& told) {
        outcome.fault += outcome.fault.empty() ? "the simulator found faults:\n" + told.text : told.text;
      }));
  try {
    intercept::Replay replay(options.folders[0], launch, with,
                             real ? *real : static_cast<intercept::Gpu&>(simulated));
    compare(options.folders[0], launch, replay.run(), outcome);
    simulated.report_taints();
  } catch (const intercept::InvalidCall& invalid) {
    fail("the dump describes what a GPU would refuse: {}", invalid.message);
  } catch (const intercept::CudaError& error) {
    if (real) outcome.fault = "the kernel failed: " + real->describe(error.code);
    if (outcome.fault.empty()) throw std::bad_alloc();
  }
  if (outcome.fault.ends_with('\n')) outcome.fault.pop_back();
  return outcome;
}

}  // namespace

Status replay(const Options& options, const Console& console) {
  const DumpedLaunch launch = choose_launch(options, console);
  const std::optional<std::string> with = options.with.empty() ? std::nullopt : std::optional(options.with);
  Progress progress(console);
  progress.show("compiling and running");
  const Outcome outcome = (launch.intercepted ? replay_intercepted : replay_generated)(options, launch, with);
  progress.clear();

  if (options.json) {
    Json report = empty_report();
    report["kernel"] = launch.kernel;
    report["launch"] = launch.number;
    report["device"] = outcome.device;
    report["with"] = with ? Json(*with) : Json();
    report["passed"] = outcome.passed();
    report["fault"] = outcome.fault.empty() ? Json() : Json(outcome.fault);
    report["arguments"] = files::json_list(outcome.buffers, [](const auto& buffer) {
      Json json = Json::object({{"name", buffer.first}, {"equal", buffer.second.is_equal()}});
      diff::add_to_json(json, buffer.second);
      return json;
    });
    console.out(files::indented(report));
  } else {
    std::string text =
        formatted("launch {}, kernel {}, on {} with {}\n", launch.number, launch.kernel, outcome.device,
                  with.value_or(launch.intercepted ? "the program's code" : "the generated code"));
    for (const auto& [name, difference] : outcome.buffers)
      text += formatted("{}: {}\n", name, diff::describe(difference));
    if (!outcome.fault.empty()) text += outcome.fault + "\n";
    console.out(text + (outcome.passed() ? "replay: the same as the dump\n" : "replay: FAILED\n"));
  }
  return outcome.passed() ? Status::Success : Status::Difference;
}

}  // namespace surefuse::cli
