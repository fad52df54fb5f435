#include "cli/timing.h"

#include <algorithm>
#include <array>

#include "reference/random_inputs.h"
#include "support/format.h"
#include "support/integers.h"
#include "text/parse.h"

namespace surefuse::cli {
namespace {

using backend::Stream;

/// Pairs of buffers that together hold as many bytes as the program's arguments.
class Copies {
 public:
  Copies(const std::shared_ptr<backend::Device>& device, std::int64_t bytes, std::int64_t sets)
      : device_(*device),
        words_(ceil_quotient(bytes, 2 * sizeof(float))),
        kernel_(text::parse(formatted("input x: f32[{}]\ny = copy(x)\noutput y\n", words_), "copy"), device,
                {}) {
    for (std::int64_t i = 0; i < 2 * sets; ++i) memory_.emplace_back(device_, words_ * sizeof(float));
    fill_sources();
    by_kernel(0, nullptr);  // compiles it, which cannot happen while a stream is captured
  }

  void by_device(std::int64_t set, Stream stream) {
    device_.copy(target(set), source(set), words_ * sizeof(float), stream);
  }

  void by_kernel(std::int64_t set, Stream stream) {
    kernel_.run({Buffer(source(set), DType::F32, {words_})}, {Buffer(target(set), DType::F32, {words_})},
                {stream});
  }

 private:
  void* source(std::int64_t set) const { return memory_[2 * set].data(); }
  void* target(std::int64_t set) const { return memory_[2 * set + 1].data(); }

  /// Zeros would flatter the copy: a GPU moves them with less power, and a CPU may map them all to one page.
  void fill_sources() {
    const std::int64_t bytes = words_ * sizeof(float);
    const std::array<std::int64_t, 1> words{std::min<std::int64_t>(words_, 1 << 20)};
    const reference::HostTensor noise =
        reference::random_inputs(text::parse("input x: f32[N]\noutput x\n"), words)[0];
    std::byte* first = memory_[0].data();
    device_.upload(first, noise.bytes.data(), noise.bytes.size());
    for (std::int64_t filled = noise.bytes.size(); filled < bytes; filled *= 2) {
      device_.copy(first + filled, first, std::min(filled, bytes - filled), nullptr);
    }
    for (std::size_t set = 1; set < memory_.size() / 2; ++set)
      device_.copy(source(set), first, bytes, nullptr);
  }

  backend::Device& device_;
  std::int64_t words_;
  runtime::Executable kernel_;
  std::vector<backend::Memory> memory_;
};

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

/// How many sets of arguments to take in turn, so that the last-level cache does not serve the next call.
std::int64_t buffer_sets_for(std::int64_t bytes, std::int64_t cache_bytes) {
  constexpr std::int64_t kLeastFootprint = 400'000'000;
  constexpr std::int64_t kMostSets = 64;
  return std::min(ceil_quotient(std::max(kLeastFootprint, 4 * cache_bytes), bytes), kMostSets);
}

}  // namespace

Timing time_against_copy(const std::shared_ptr<backend::Device>& device, DeviceCall call,
                         std::int64_t workspace_bytes, int repeats) {
  const std::int64_t sets = buffer_sets_for(call.bytes(), device->cache_bytes());
  Copies copies(device, call.bytes(), sets);
  call.launch();  // compiles it
  std::vector<DeviceCall> calls;
  calls.push_back(std::move(call));
  while (std::ssize(calls) < sets) calls.push_back(calls[0].duplicate());
  const backend::Memory workspace(*device, workspace_bytes);
  device->synchronize(nullptr);

  const std::array<std::function<void(std::int64_t, Stream)>, 3> contenders{
      [&](std::int64_t set, Stream stream) {
        calls[set].launch(stream, std::span(workspace.data(), workspace_bytes));
      },
      [&](std::int64_t set, Stream stream) { copies.by_device(set, stream); },
      [&](std::int64_t set, Stream stream) { copies.by_kernel(set, stream); }};

  // Starting a graph costs a few microseconds, which enough calls in one replay make negligible.
  const std::int64_t calls_a_timing = device->target().is_gpu() ? round_up(16, sets) : sets;
  // The contenders take turns, so that a change of clock or of load meets them all.
  constexpr int kTimingsATurn = 2;
  std::array<std::vector<double>, 3> seconds;
  for (int done = 0; done < repeats; done += kTimingsATurn) {
    for (std::size_t i = 0; i < contenders.size(); ++i) {
      const auto work = [&](Stream stream) {
        for (std::int64_t number = 0; number < calls_a_timing; ++number) contenders[i](number % sets, stream);
      };
      for (const double total : device->time(work, std::min(kTimingsATurn, repeats - done))) {
        seconds[i].push_back(total / static_cast<double>(calls_a_timing));
      }
    }
  }
  return {median(seconds[0]), median(seconds[1]), median(seconds[2]), sets};
}

}  // namespace surefuse::cli
