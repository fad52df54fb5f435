// What Surefuse costs the host: a repeated call, a kernel from the disk cache, and a program of many kernels.
//
//   host_costs [DEVICE]
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <functional>

#include "backend/cuda/driver.h"
#include "backend/parameters.h"
#include "runtime/executable.h"
#include "runtime/generated_kernel.h"
#include "support/error.h"
#include "support/files.h"
#include "support/stopwatch.h"
#include "surefuse/program.h"
#include "text/parse.h"

namespace surefuse {
namespace {

using Work = std::function<void()>;

constexpr std::int64_t kElements = 64;
constexpr const char* kScaledAdd =
    "input a: f32[64]\ninput b: f32[64]\nscalar alpha: f32\ny = a * alpha + b\noutput y";

void report(const char* what, double value, const char* unit) {
  std::printf("%-46s %9.3f %s\n", what, value, unit);
}

/// The median seconds that each takes. They take turns, so that a change of load meets them all.
std::vector<double> medians(
    const std::vector<Work>& contenders, int rounds, const Work& between = [] {}) {
  std::vector<std::vector<double>> times(contenders.size());
  for (int round = 0; round < rounds; ++round) {
    for (std::size_t i = 0; i < contenders.size(); ++i) {
      between();
      const Stopwatch stopwatch;
      contenders[i]();
      times[i].push_back(stopwatch.seconds());
    }
  }
  std::vector<double> middles;
  for (std::vector<double>& seconds : times) {
    std::sort(seconds.begin(), seconds.end());
    middles.push_back(seconds[seconds.size() / 2]);
  }
  return middles;
}

lower::LoweredProgram lowered_for(const backend::Device& device, const std::string& source,
                                  std::vector<std::int64_t> symbols = {}) {
  const graph::Program program = text::parse(source);
  return lower::lower_program(program, runtime::default_call(program, std::move(symbols)), device.target(),
                              {});
}

/// The same kernel through the driver alone, with its context current and its parameters ready. They must
/// outlive the result.
Work bare_cuda_launch(const backend::Device& device, int ordinal, std::vector<std::byte>& parameters) {
  const lower::Launch launch = lowered_for(device, kScaledAdd).launches.at(0);
  const runtime::GeneratedKernel kernel = runtime::generate(*launch.kernel, device.target());
  const backend::Entry& entry = kernel.entry;
  const std::string code =
      backend::open_compiler(device.target())->compile(entry.name, kernel.source, device.format()).code;

  const backend::cuda::Driver driver = backend::cuda::open_driver();
  CUctx_st* context = nullptr;
  CUmod_st* module = nullptr;
  CUfunc_st* function = nullptr;
  driver.check(driver.cuDevicePrimaryCtxRetain(&context, ordinal), "open the GPU");
  driver.check(driver.cuCtxPushCurrent(context), "open the GPU");
  driver.check(driver.cuModuleLoadData(&module, code.c_str()), "load the kernel");
  driver.check(driver.cuModuleGetFunction(&function, module, entry.name.c_str()), "find the kernel");
  std::vector<void*> pointers;
  pointers.reserve(kernel.parameters.size());
  for (const auto& parameter : kernel.parameters) pointers.push_back(&parameters.at(parameter.offset));
  return [=, blocks = launch.blocks]() mutable {
    driver.check(driver.cuLaunchKernel(function, blocks, 1, 1, entry.threads, 1, 1, entry.shared_bytes,
                                       nullptr, pointers.data(), nullptr),
                 "launch the kernel");
  };
}

void time_repeated_call(backend::Device& device) {
  constexpr int kCalls = 200;  // few enough that a GPU's queue never fills
  const CompiledProgram compiled(Program::parse(kScaledAdd), {.device = device.name()});
  const std::vector<float> ones(3 * kElements, 1);
  const backend::Memory memory(device, ones.size() * sizeof(float));
  device.upload(memory.data(), ones.data(), ones.size() * sizeof(float));
  auto* const a = reinterpret_cast<float*>(memory.data());
  float* const b = a + kElements;
  float* const y = b + kElements;

  std::vector<Work> calls{[&] {
    compiled.run({Buffer(a, DType::F32, {kElements}), Buffer(b, DType::F32, {kElements}), 2.0},
                 {Buffer(y, DType::F32, {kElements})});
  }};
  std::vector<std::byte> parameters;
  if (device.name().starts_with("cuda:")) {
    for (const auto& parameter :
         runtime::parameters_of(*lowered_for(device, kScaledAdd).launches.at(0).kernel)) {
      const float* pointer = parameter.name == "a" ? a : parameter.name == "b" ? b : y;
      const std::uint64_t bits = parameter.is_pointer ? reinterpret_cast<std::uintptr_t>(pointer)
                                                      : graph::Literal::of_real(DType::F32, 2).bits;
      backend::pack_parameter(parameters, bits, parameter.size());
    }
    calls.push_back(bare_cuda_launch(device, std::stoi(device.name().substr(5)), parameters));
  }
  for (Work& call : calls) {
    call();
    call = [once = call] {
      for (int i = 0; i < kCalls; ++i) once();
    };
  }
  const std::vector<double> seconds = medians(calls, 501, [&] { device.synchronize(nullptr); });
  device.synchronize(nullptr);
  report("a repeated call, its three Buffers included", 1e6 * seconds[0] / kCalls, "us");
  if (seconds.size() == 1) return;
  report("a bare cuLaunchKernel", 1e6 * seconds[1] / kCalls, "us");
  report("  the difference", 1e6 * (seconds[0] - seconds[1]) / kCalls, "us");
}

void time_cache(const std::shared_ptr<backend::Device>& device) {
  const TemporaryFolder cache;
  setenv("SUREFUSE_CACHE", "on", 1);
  setenv("SUREFUSE_CACHE_DIR", cache.path().c_str(), 1);
  const std::string source = "input x: bf16[M, N]\ny = softmax(x, -1)\noutput y";
  const lower::LoweredProgram lowered = lowered_for(*device, source, {32768, 4096});
  const ir::Kernel* const kernel = lowered.launches.at(0).kernel.get();
  const auto load = [&](runtime::Caching caching) {
    return runtime::KernelStore(device, caching).load({&kernel, 1}).from_cache;
  };
  const std::vector<double> compiling = medians({[&] { load(runtime::Caching::Never); }}, 3);
  load(runtime::Caching::AsTheEnvironmentSays);
  const std::vector<double> seconds = medians(
      {[&] {
         lowered_for(*device, source, {32768, 4096});
       },
       [&] { invariant(load(runtime::Caching::AsTheEnvironmentSays) == 1, "the cache has the kernel"); }},
      51);
  report("softmax: parse and lower", 1e3 * seconds[0], "ms");
  report("softmax: emit, compile and load", 1e3 * compiling[0], "ms");
  report("softmax: emit, and load from the cache", 1e3 * seconds[1], "ms");
}

void time_parallel_compilation(const std::shared_ptr<backend::Device>& device) {
  std::string source = "input t0: f32[N, N]\n";
  for (int i = 0; i < 4; ++i) source += formatted("t{} = softmax(t{}, {}) + t0\n", i + 1, i, i % 2);
  const lower::LoweredProgram lowered = lowered_for(*device, source + "output t4", {1024});
  std::vector<const ir::Kernel*> kernels;
  kernels.reserve(lowered.launches.size());
  for (const lower::Launch& launch : lowered.launches) kernels.push_back(launch.kernel.get());
  const Work in_turn = [&] {
    runtime::KernelStore store(device, runtime::Caching::Never);
    for (const ir::Kernel* const& kernel : kernels) store.load({&kernel, 1});
  };
  const Work at_once = [&] { runtime::KernelStore(device, runtime::Caching::Never).load(kernels); };
  const std::vector<double> seconds = medians({in_turn, at_once}, 1);
  report(formatted("{} kernels, compiled one by one", kernels.size()).c_str(), 1e3 * seconds[0], "ms");
  report("the same, as a program compiles them", 1e3 * seconds[1], "ms");
}

}  // namespace
}  // namespace surefuse

int main(int count, char** arguments) {
  try {
    const auto device = surefuse::backend::open_device(count > 1 ? arguments[1] : "");
    std::printf("%s (%s)\n", device->name().c_str(), device->description().c_str());
    surefuse::time_repeated_call(*device);
    surefuse::time_cache(device);
    surefuse::time_parallel_compilation(device);
  } catch (const surefuse::Error& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 2;
  }
}
