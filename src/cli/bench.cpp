// `surefuse bench`
#include <algorithm>

#include "cli/launch_report.h"
#include "cli/problem.h"
#include "cli/timing.h"
#include "cli/values.h"
#include "support/error.h"

namespace surefuse::cli {

Status bench(const Options& options, const Console& console) {
  const auto repeats = static_cast<int>(whole_number("--repeats", options.repeats, 1, 1'000'000));
  const plan::MathOptions math = math_options(options);
  if (options.device.starts_with("sim")) fail("the simulator does not model time; bench needs a real device");
  Problem problem = load_problem(options, Unbound::Refuse, console);
  const std::shared_ptr<backend::Device> device = chosen_device(options);

  runtime::Executable executable(problem.program, device, math);
  DeviceCall call(executable, problem.symbols, problem.take_inputs());
  call.launch();
  device->synchronize(nullptr);
  const runtime::Statistics compile = executable.statistics();
  const lower::LoweredProgram lowered = executable.lower(runtime::default_call(problem.program, problem.symbols));
  if (lowered.launches.empty()) fail("every output is empty, so there is nothing to time");

  const std::int64_t bytes = call.bytes();
  const Timing timing = time_against_copy(device, std::move(call), lowered.workspace_bytes, repeats);
  if (timing.buffer_sets * bytes < 2 * device->cache_bytes()) {
    console.note("the arguments are so small that the cache serves them, and the copy too");
  }
  const double copy = std::min(timing.device_copy, timing.copy_kernel);
  const double compile_ms = 1e3 * (compile.lower_seconds + compile.compile_seconds);
  const auto rate = [&](double seconds) { return static_cast<double>(bytes) / seconds / 1e9; };

  if (options.json) {
    files::Json report = start_report(problem);
    report.add("device", device->name());
    report.add("device_description", device->description());
    report.add("kernels", kernel_names(lowered));
    report.add("compile_ms", compile_ms);
    report.add("lower_ms", 1e3 * compile.lower_seconds);
    report.add("bytes", bytes);
    report.add("buffer_sets", timing.buffer_sets);
    report.add("time_us", 1e6 * timing.program);
    report.add("bandwidth_gb_s", rate(timing.program));
    report.add("copy_us", 1e6 * copy);
    report.add("device_copy_us", 1e6 * timing.device_copy);
    report.add("copy_kernel_us", 1e6 * timing.copy_kernel);
    report.add("ratio_to_copy", timing.program / copy);
    console.out(report.pretty());
    return Status::Success;
  }
  console.out(formatted("{} on {} ({})\n", describe(problem), device->name(), device->description()));
  console.out(formatted("  kernels  {}\n", lowered.launches.size()));
  console.out(formatted("  compile  {:.1f} ms: {:.1f} to lower, {:.1f} to emit, compile and load\n", compile_ms,
                        1e3 * compile.lower_seconds, 1e3 * compile.compile_seconds));
  console.out(formatted("  bytes    {}, in {} of buffers\n", bytes, counted(timing.buffer_sets, "set")));
  console.out(formatted("  time     {:.2f} us, {:.1f} GB/s\n", 1e6 * timing.program, rate(timing.program)));
  console.out(formatted("  copy     {:.2f} us, {:.1f} GB/s: the device's own takes {:.2f}, a kernel {:.2f}\n",
                        1e6 * copy, rate(copy), 1e6 * timing.device_copy, 1e6 * timing.copy_kernel));
  console.out(formatted("  ratio    {:.3f} times the copy\n", timing.program / copy));
  return Status::Success;
}

}  // namespace surefuse::cli
