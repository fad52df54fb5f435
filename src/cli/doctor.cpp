// `surefuse doctor`
#include <algorithm>
#include <array>

#include "cli/problem.h"
#include "files/json.h"
#include "lower/lower_program.h"
#include "reference/reference.h"
#include "runtime/arguments.h"
#include "runtime/generated_kernel.h"
#include "support/error.h"
#include "text/parse.h"

namespace surefuse::cli {
namespace {

// One kernel, with what compilers most often refuse or get wrong: masks, shuffles, FMA, 16-bit floats and
// NaN.
constexpr const char* kTrial = R"(
input x: f32[3, 77]
y = cast(exp(x) / sum(x * x, axes=1, keepdims=true) + sqrt(x), bf16)
output y
)";

/// This goes past the runtime, so that no cache answers for the compiler, and nothing is dumped or replaced.
void run_trial(backend::Device& device, const backend::Compiler& compiler) {
  const graph::Program program = text::parse(kTrial);
  const lower::LoweredProgram lowered =
      lower::lower_program(program, runtime::default_call(program, {}), device.target(), {});
  invariant(lowered.launches.size() == 1, "the trial is one kernel");
  const runtime::GeneratedKernel generated = runtime::generate(*lowered.launches[0].kernel, device.target());
  const auto kernel = device.load(
      generated.entry, compiler.compile(generated.entry.name, generated.source, device.format()).code);

  const std::vector<reference::HostTensor> inputs = reference::random_inputs(program, {});
  std::vector<reference::HostTensor> outputs = reference::poisoned_outputs(program, {});
  const reference::HostTensor& x = inputs[0];
  reference::HostTensor& y = outputs[0];
  const backend::Memory x_memory(device, x.bytes.size());
  const backend::Memory y_memory(device, y.bytes.size());
  device.upload(x_memory.data(), x.bytes.data(), x.bytes.size());
  device.upload(y_memory.data(), y.bytes.data(), y.bytes.size());

  using Role = backend::Region::Role;
  const std::array<void*, 2> parameters{x_memory.data(), y_memory.data()};
  const std::array<backend::Region, 2> regions{
      {{"x", Role::Input, x_memory.data(), size_of(x.dtype), {x.size()}, {1}},
       {"y", Role::Output, y_memory.data(), size_of(y.dtype), {y.size()}, {1}}}};
  kernel->launch({.blocks = lowered.launches[0].blocks,
                  .parameters = std::as_bytes(std::span(parameters)),
                  .regions = regions});
  device.synchronize(nullptr);
  device.download(y.bytes.data(), y_memory.data(), y.bytes.size());
  if (!reference::verify(program, {}, inputs, outputs, {{}, lowered.reduction_depths}).passed())
    fail("a kernel gave wrong results");
}

struct DeviceStatus {
  std::string name;
  std::string_view verdict = "missing";
  std::string detail;  // the model and the compiler, and what went wrong or how to get what is missing

  bool works() const { return verdict == "works"; }
};

DeviceStatus survey(const std::string& name) {
  DeviceStatus status{name};
  try {
    const std::shared_ptr<backend::Device> device = backend::open_device(name);
    const std::unique_ptr<backend::Compiler> compiler = backend::open_compiler(device->target());
    status.detail = formatted("{}; compiler: {}", device->description(), compiler->version());
    status.verdict = "fails";
    run_trial(*device, *compiler);
    status.verdict = "works";
  } catch (const Error& error) {
    status.detail += formatted("{}{}", status.detail.empty() ? "" : "; ", error.what());
  }
  return status;
}

}  // namespace

Status doctor(const Options& options, const Console& console) {
  using files::Json;
  const std::vector<DeviceStatus> devices{survey("cpu"), survey("cuda"), survey("hip"), survey("sim")};
  if (options.json) {
    const Json list = files::json_list(devices, [](const DeviceStatus& device) {
      return Json::object({{"name", device.name}, {"works", device.works()}, {"detail", device.detail}});
    });
    console.out(files::indented(Json::object({{"version", kReportVersion}, {"devices", list}})));
  } else {
    for (const DeviceStatus& device : devices) {
      console.out(formatted("{:6} {:8} {}\n", device.name, device.verdict, device.detail));
    }
  }
  const bool any_works =
      std::any_of(devices.begin(), devices.end(), [](const DeviceStatus& x) { return x.works(); });
  return any_works ? Status::Success : Status::Difference;
}

}  // namespace surefuse::cli
