#include "backend/cuda/copy_kernel.h"

#include <array>

#include "support/integers.h"

namespace surefuse::backend {
namespace {

// With 2048 threads on an SM, 16 bytes each keep the 32 KB in flight that hide the memory's latency.
constexpr int kThreads = 256;
constexpr const char* kName = "surefuse_copy";
constexpr const char* kSource = R"(
extern "C" __global__ void surefuse_copy(char* __restrict__ to, const char* __restrict__ from,
                                         unsigned long long bytes) {
  unsigned long long at = 16 * (1ull * blockIdx.x * blockDim.x + threadIdx.x);
  if (at + 16 <= bytes) {
    *reinterpret_cast<uint4*>(to + at) = *reinterpret_cast<const uint4*>(from + at);
  } else {
    for (; at < bytes; ++at) to[at] = from[at];
  }
}
)";

}  // namespace

std::unique_ptr<Kernel> load_copy_kernel(Device& device) {
  const Compiled compiled = open_compiler(device.target())->compile(kName, kSource, device.format());
  return device.load({kName, kThreads}, compiled.code);
}

void launch_copy_kernel(const Kernel& kernel, void* to, const void* from, std::size_t bytes, Stream stream) {
  const auto size = static_cast<std::int64_t>(bytes);
  const std::array<std::uint64_t, 3> parameters{reinterpret_cast<std::uintptr_t>(to),
                                                reinterpret_cast<std::uintptr_t>(from), bytes};
  const std::array<Region, 2> regions{
      {{"to", Region::Role::Output, to, 1, {size}, {1}},
       {"from", Region::Role::Input, const_cast<void*>(from), 1, {size}, {1}}}};
  kernel.launch({.blocks = ceil_quotient(size, 16 * kThreads),
                 .parameters = std::as_bytes(std::span(parameters)),
                 .regions = regions,
                 .stream = stream});
}

}  // namespace surefuse::backend
