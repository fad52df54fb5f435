// Measures the functions of one f32 over all their inputs, and prints the worst errors as a table.
//
//   measure_functions [--every N] [DEVICE...] [FUNCTION...]
//
// Exits with 1 if an error is out of bounds, or if portable results differ between the devices.
#include <omp.h>

#include <bit>
#include <cstdio>
#include <mutex>

#include "backend/backend.h"
#include "backend/parameters.h"
#include "emit/emit.h"
#include "emit/function_errors.h"
#include "emit/kernel_builder.h"
#include "support/error.h"
#include "support/parallel.h"

namespace surefuse::test {
namespace {

using graph::Op;

constexpr std::int64_t kInputs = std::int64_t{1} << 32;
constexpr std::int64_t kChunk = 1 << 18;  // inputs in one launch
constexpr std::int64_t kJobs = 64;
constexpr int kPerBlock = 1024;
constexpr int kColumns = std::size(kAccuracies);

struct Options {
  std::uint32_t every = 1;
  std::vector<std::shared_ptr<backend::Device>> devices;
  std::vector<UnaryFunction> functions;
};

/// Takes the inputs whose bits are `first + i * every`, and writes a chunk of results for each accuracy.
ir::Kernel sweep_kernel(Op op, std::uint32_t every, const plan::Target& target) {
  KernelBuilder b;
  const int lanes = target.is_gpu() ? 4 : 16;
  const int y = b.output("y", DType::F32);
  const ir::Value first = b.scalar("first", DType::I32);
  const auto compute = [&](ir::Value vector) {
    const ir::Value at =
        b.plus(b.times(b.block_index(), b.integer(kPerBlock)), b.times(vector, b.integer(lanes)));
    const ir::Value index = b.plus(b.splat(at, lanes), b.lane_index(lanes));
    const ir::Value bits = b.plus(b.splat(first, lanes), b.times(index, b.splat(b.integer(every), lanes)));
    const ir::Value x = b.apply(Op::Bitcast, DType::F32, {bits});
    for (int column = 0; column < kColumns; ++column) {
      const ir::Value result = b.apply(op, DType::F32, {x}, kAccuracies[column]);
      b.store(y, result, {b.plus(at, b.integer(column * kChunk))}, lanes);
    }
  };
  if (target.is_gpu()) {
    b.kernel.threads = kPerBlock / lanes;
    compute(b.thread_index());
  } else {
    b.loop(b.integer(kPerBlock / lanes), 1, compute);
  }
  return b.kernel;
}

class Sweep {
 public:
  Sweep(backend::Device& device, Op op, std::uint32_t every) : device_(device) {
    const ir::Kernel kernel = sweep_kernel(op, every, device.target());
    const std::string source = emit::source(kernel, device.target());
    const auto compiler = backend::open_compiler(device.target());
    kernel_ = device.load({kernel.name, kernel.threads},
                          compiler->compile(kernel.name, source, device.format()).code);
  }

  void run(std::uint32_t first, const backend::Memory& memory, float* results) const {
    constexpr std::int64_t kBytes = kColumns * kChunk * sizeof(float);
    std::vector<std::byte> parameters;
    backend::pack_parameter(parameters, reinterpret_cast<std::uintptr_t>(memory.data()), sizeof(void*));
    backend::pack_parameter(parameters, first, sizeof(first));
    const std::vector<backend::Region> regions{
        {"y", backend::Region::Role::Output, memory.data(), 1, {kBytes}, {1}}};
    kernel_->launch({kChunk / kPerBlock, kBytes, parameters, regions});
    device_.synchronize(nullptr);
    device_.download(results, memory.data(), kBytes);
  }

 private:
  backend::Device& device_;
  std::unique_ptr<backend::Kernel> kernel_;
};

struct Findings {
  std::vector<std::pair<double, std::uint32_t>> worst;  // error and input, by device and then accuracy
  std::int64_t portable_differences = 0;
};

bool same_float(float a, float b) {
  return std::bit_cast<std::uint32_t>(a) == std::bit_cast<std::uint32_t>(b) || (a != a && b != b);
}

void judge(const UnaryFunction& function, std::uint32_t first, std::uint32_t every,
           const std::vector<float>& results, Findings& findings) {
  for (std::uint32_t i = 0; i < kChunk; ++i) {
    const std::uint32_t bits = first + i * every;
    const double exact = function.for_f32(std::bit_cast<float>(bits));
    for (std::size_t column = 0; column < findings.worst.size(); ++column) {
      const float got = results[column * kChunk + i];
      if (column % kColumns == 0 && !same_float(got, results[i])) ++findings.portable_differences;
      // Most results are the nearest f32, which cannot show in two decimals once half a place has been seen.
      const plan::Accuracy accuracy = kAccuracies[column % kColumns];
      const bool settled = accuracy == plan::Accuracy::Coarse || findings.worst[column].first > 0.499;
      if (settled && same_float(got, static_cast<float>(exact))) continue;
      const double error = function_error(got, exact, accuracy);
      if (error > findings.worst[column].first) findings.worst[column] = {error, bits};
    }
  }
}

Findings measure(const UnaryFunction& function, const Options& options) {
  std::vector<Sweep> sweeps;
  sweeps.reserve(options.devices.size());
  for (const auto& device : options.devices) sweeps.emplace_back(*device, function.op, options.every);
  const std::size_t columns = sweeps.size() * kColumns;
  const std::int64_t stride = kChunk * options.every;

  Findings all{.worst = decltype(all.worst)(columns)};
  std::mutex mutex;
  run_in_parallel(std::min(kJobs, (kInputs - 1) / stride + 1), [&](std::int64_t job) {
    omp_set_num_threads(1);  // the jobs fill the cores already
    Findings found{.worst = decltype(all.worst)(columns)};
    std::vector<float> results(columns * kChunk);
    std::vector<backend::Memory> memories;
    memories.reserve(sweeps.size());
    for (const auto& device : options.devices)
      memories.emplace_back(*device, kColumns * kChunk * sizeof(float));
    for (std::int64_t first = job * stride; first < kInputs; first += kJobs * stride) {
      for (std::size_t d = 0; d < sweeps.size(); ++d) {
        sweeps[d].run(first, memories[d], &results[d * kColumns * kChunk]);
      }
      judge(function, first, options.every, results, found);
    }
    const std::lock_guard lock(mutex);
    all.portable_differences += found.portable_differences;
    for (std::size_t c = 0; c < columns; ++c) all.worst[c] = std::max(all.worst[c], found.worst[c]);
  });
  return all;
}

Options parse_options(const std::vector<std::string>& words) {
  Options options;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const auto* function = std::find_if(std::begin(kUnaryFunctions), std::end(kUnaryFunctions),
                                        [&](const auto& known) { return name_of(known.op) == words[i]; });
    if (function != std::end(kUnaryFunctions)) {
      options.functions.push_back(*function);
    } else if (words[i] == "--every") {
      const long every = ++i < words.size() ? std::strtol(words[i].c_str(), nullptr, 10) : 0;
      if (every < 1 || every > 16384) fail("--every takes a number from 1 to 16384");
      options.every = every;
    } else {
      options.devices.push_back(backend::open_device(words[i]));
    }
  }
  if (options.devices.empty()) options.devices.push_back(backend::open_device("cpu"));
  if (options.functions.empty())
    options.functions.assign(std::begin(kUnaryFunctions), std::end(kUnaryFunctions));
  return options;
}

void print(const std::string& text) {
  std::fputs(text.c_str(), stdout);
  std::fflush(stdout);
}

bool report(const Options& options) {
  std::string heading = "| Function |";
  for (const auto& device : options.devices) {
    print(formatted("{}: {}\n", device->name(), device->description()));
    heading += formatted(" {0} portable (ulp) | {0} full (ulp) | {0} coarse (2^-16) |", device->name());
  }
  print(formatted("\n{} Portable differences |\n", heading));
  bool passed = true;
  for (const UnaryFunction& function : options.functions) {
    const Findings findings = measure(function, options);
    print(formatted("| {} |", name_of(function.op)));
    for (std::size_t column = 0; column < findings.worst.size(); ++column) {
      const auto [error, bits] = findings.worst[column];
      const bool within = error <= error_bound(kAccuracies[column % kColumns]);
      print(formatted(" {:.2f}{} |", error,
                      within ? "" : formatted(" at {:a}: TOO LARGE", std::bit_cast<float>(bits))));
      passed = passed && within;
    }
    print(formatted(" {} |\n", findings.portable_differences));
    passed = passed && findings.portable_differences == 0;
  }
  return passed;
}

}  // namespace
}  // namespace surefuse::test

int main(int argc, char** argv) {
  try {
    return surefuse::test::report(surefuse::test::parse_options({argv + 1, argv + argc})) ? 0 : 1;
  } catch (const surefuse::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}
