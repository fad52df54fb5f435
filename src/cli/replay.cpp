// `surefuse replay`
#include "runtime/observe/replay.h"

#include <algorithm>
#include <set>

#include "cli/options.h"
#include "cli/progress.h"
#include "cli/report.h"
#include "cli/values.h"
#include "diff/buffers.h"
#include "support/error.h"
#include "support/files.h"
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
  std::string fault;
  std::vector<std::pair<std::string, diff::BufferDifference>> buffers;

  bool passed() const {
    return fault.empty() &&
           std::all_of(buffers.begin(), buffers.end(), [](const auto& x) { return x.second.is_equal(); });
  }
};

Outcome judge(const runtime::Replay& replay, const DumpedLaunch& launch) {
  runtime::CapturedLaunch captured;
  try {
    captured = replay.run();
  } catch (const Error& error) {
    return {error.what()};
  }
  Outcome outcome;
  for (std::size_t i = 0; i < launch.arguments.size(); ++i) {
    const files::DumpedArgument& buffer = launch.arguments[i];
    if (!buffer.is_buffer()) continue;
    outcome.buffers.emplace_back(buffer.name,
                                 diff::compare_buffers(replay.dumped_contents(buffer), captured.contents[i],
                                                       diff::BufferType{buffer.dtype, buffer.shape}));
  }
  return outcome;
}

}  // namespace

Status replay(const Options& options, const Console& console) {
  const DumpedLaunch launch = choose_launch(options, console);
  const std::shared_ptr<backend::Device> device =
      choose_device(options.device, plan::infer_target(launch.target));
  const std::optional<std::string> with = options.with.empty() ? std::nullopt : std::optional(options.with);
  Progress progress(console);
  progress.show("compiling and running");
  const Outcome outcome = judge(runtime::Replay(options.folders[0], launch, with, *device), launch);
  progress.clear();

  if (options.json) {
    Json report = empty_report();
    report.add("kernel", launch.kernel);
    report.add("launch", launch.number);
    report.add("device", device->name());
    report.add("with", with ? Json(*with) : Json());
    report.add("passed", outcome.passed());
    report.add("fault", outcome.fault.empty() ? Json() : outcome.fault);
    report.add("arguments", Json::list(outcome.buffers, [](const auto& buffer) {
                 Json json = Json::object({{"name", buffer.first}, {"equal", buffer.second.is_equal()}});
                 diff::add_to_json(json, buffer.second);
                 return json;
               }));
    console.out(report.pretty());
  } else {
    std::string text = formatted("launch {}, kernel {}, on {} with {}\n", launch.number, launch.kernel,
                                 device->name(), with.value_or("the generated code"));
    for (const auto& [name, difference] : outcome.buffers)
      text += formatted("{}: {}\n", name, diff::describe(difference));
    if (!outcome.fault.empty()) text += outcome.fault + "\n";
    console.out(text + (outcome.passed() ? "replay: the same as the dump\n" : "replay: FAILED\n"));
  }
  return outcome.passed() ? Status::Success : Status::Difference;
}

}  // namespace surefuse::cli
