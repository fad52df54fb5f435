// `surefuse bench`
#include <algorithm>
#include <cmath>

#include "cli/launch_report.h"
#include "cli/problem.h"
#include "cli/progress.h"
#include "cli/timing.h"
#include "cli/values.h"
#include "files/json.h"
#include "support/error.h"
#include "support/files.h"

namespace surefuse::cli {
namespace {

using files::Json;

struct Measurement {
  lower::LoweredProgram lowered;
  std::int64_t bytes = 0;
  runtime::Statistics statistics;
  Timing timing;

  double copy() const { return std::min(timing.device_copy, timing.copy_kernel); }
  double ratio() const { return timing.program / copy(); }
  double compile_ms() const { return 1e3 * (statistics.lower_seconds + statistics.compile_seconds); }
  double gb_per_second(double seconds) const { return static_cast<double>(bytes) / seconds / 1e9; }
};

/// "P.fuse", or "P.fuse:M=8,N=4".
Problem load_case(Options options, const std::string& word, const Console& console) {
  const std::size_t colon = is_file(word) ? std::string::npos : word.rfind(':');
  options.program = word.substr(0, colon);
  if (colon != std::string::npos) options.dims.push_back(word.substr(colon + 1));
  return load_problem(options, Unbound::Refuse, console);
}

Measurement measure(Problem& problem, const std::shared_ptr<backend::Device>& device, plan::MathOptions math,
                    int repeats, const Console& console) {
  Progress progress(console);
  progress.show("timing " + stem_of(problem.program.source_name));
  // The time to compile is part of the report.
  runtime::Executable executable(
      problem.program, std::make_shared<runtime::KernelStore>(device, runtime::Caching::Never), math);
  Measurement result{executable.lower(runtime::default_call(problem.program, problem.symbols))};
  if (result.lowered.launches.empty()) fail("every output is empty, so there is nothing to time");
  DeviceCall call(executable, problem.symbols, problem.take_inputs());
  result.bytes = call.bytes();
  // This compiles the copy first, so the compiler's start-up is not charged to the first program.
  result.timing = time_against_copy(device, std::move(call), result.lowered.workspace_bytes, repeats);
  result.statistics = executable.statistics();
  return result;
}

Json case_json(const Problem& problem, const backend::Device& device, const Measurement& result) {
  Json report = start_report(problem);
  report["device"] = device.name();
  report["device_description"] = device.description();
  report["kernels"] = kernel_names(result.lowered);
  report["compile_ms"] = result.compile_ms();
  report["lower_ms"] = 1e3 * result.statistics.lower_seconds;
  report["bytes"] = result.bytes;
  report["buffer_sets"] = result.timing.buffer_sets;
  report["time_us"] = 1e6 * result.timing.program;
  report["bandwidth_gb_s"] = result.gb_per_second(result.timing.program);
  report["copy_us"] = 1e6 * result.copy();
  report["device_copy_us"] = 1e6 * result.timing.device_copy;
  report["copy_kernel_us"] = 1e6 * result.timing.copy_kernel;
  report["ratio_to_copy"] = result.ratio();
  return report;
}

std::string case_text(const Problem& problem, const backend::Device& device, const Measurement& result) {
  const Timing& timing = result.timing;
  return formatted("{} on {} ({})\n", describe(problem), device.name(), device.description()) +
         formatted("  kernels  {}\n", result.lowered.launches.size()) +
         formatted("  compile  {:.1f} ms: {:.1f} to lower, {:.1f} to emit, compile and load\n",
                   result.compile_ms(), 1e3 * result.statistics.lower_seconds,
                   1e3 * result.statistics.compile_seconds) +
         formatted("  bytes    {}, in {} of buffers\n", result.bytes, counted(timing.buffer_sets, "set")) +
         formatted("  time     {:.2f} us, {:.1f} GB/s\n", 1e6 * timing.program,
                   result.gb_per_second(timing.program)) +
         formatted("  copy     {:.2f} us, {:.1f} GB/s: the device's own takes {:.2f}, a kernel {:.2f}\n",
                   1e6 * result.copy(), result.gb_per_second(result.copy()), 1e6 * timing.device_copy,
                   1e6 * timing.copy_kernel) +
         formatted("  ratio    {:.3f} times the copy\n", result.ratio());
}

std::string table_head(const backend::Device& device) {
  return formatted("{} ({})\n{:>10} {:>10} {:>7} {:>8} {:>7} {:>10}  case\n", device.name(),
                   device.description(), "time us", "copy us", "ratio", "GB/s", "kernels", "compile ms");
}

std::string table_row(const std::string& name, const Measurement& result) {
  return formatted("{:10.2f} {:10.2f} {:7.3f} {:8.1f} {:7} {:10.1f}  {}\n", 1e6 * result.timing.program,
                   1e6 * result.copy(), result.ratio(), result.gb_per_second(result.timing.program),
                   result.lowered.launches.size(), result.compile_ms(), name);
}

}  // namespace

Status bench(const Options& options, const Console& console) {
  const auto repeats = static_cast<int>(whole_number("--repeats", options.repeats, 1, 1'000'000));
  const plan::MathOptions math = math_options(options);
  if (options.device.starts_with("sim")) fail("the simulator does not model time; bench needs a real device");
  std::vector<Problem> problems;  // all are read first, so that a mistake in the last costs no time
  problems.reserve(options.words.size());
  for (const std::string& word : options.words) problems.push_back(load_case(options, word, console));
  const std::shared_ptr<backend::Device> device = chosen_device(options);

  if (problems.size() == 1) {
    const Measurement result = measure(problems[0], device, math, repeats, console);
    if (result.timing.buffer_sets * result.bytes < 2 * device->cache_bytes()) {
      console.note("the arguments are so small that the cache serves them, and the copy too");
    }
    console.out(options.json ? files::indented(case_json(problems[0], *device, result))
                             : case_text(problems[0], *device, result));
    return Status::Success;
  }

  if (!options.json) console.out(table_head(*device));
  Json cases = Json::array();
  double log_sum = 0;
  for (std::size_t i = 0; i < problems.size(); ++i) {
    const Measurement result = measure(problems[i], device, math, repeats, console);
    if (!options.json) console.out(table_row(options.words[i], result));
    cases.push_back(case_json(problems[i], *device, result));
    log_sum += std::log(result.ratio());
  }
  const double mean = std::exp(log_sum / static_cast<double>(problems.size()));
  console.out(options.json
                  ? files::indented(Json::object(
                        {{"version", kReportVersion}, {"cases", cases}, {"geometric_mean_ratio", mean}}))
                  : formatted("geometric mean: {:.3f} times the copy\n", mean));
  return Status::Success;
}

}  // namespace surefuse::cli
