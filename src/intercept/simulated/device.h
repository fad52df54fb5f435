// What the simulated GPU says of itself. Its limits are an H200's.
#pragma once

#include <cstdint>
#include <string_view>

namespace surefuse::intercept::device {

inline constexpr std::string_view kName = "Surefuse simulator";
inline constexpr int kCapability = 90;
inline constexpr int kCudaVersion = 13000;
inline constexpr std::uint64_t kMemoryBytes = std::uint64_t{80} << 30;

/// Numbered as the driver's and the runtime's are.
enum Attribute : int {
  kThreadsPerBlock = 1,
  kSharedBytesPerBlock = 8,
  kTextureAlignment = 14,
  kMultiprocessors = 16,
  kThreadsPerMultiprocessor = 39,
  kPitchAlignment = 51,
  kSharedBytesPerMultiprocessor = 81,
  kSharedBytesOnRequest = 97,
  kBlocksPerMultiprocessor = 106,
  kReservedSharedBytes = 111,
};

/// 0 for a feature that it lacks.
int attribute(int which);

/// How many such blocks a multiprocessor holds. Registers set no limit, since PTX does not count them.
int resident_blocks(std::uint64_t threads, std::uint64_t shared_bytes);

/// Fills a `cudaDeviceProp` as this major version of the runtime lays it out.
void describe(void* properties, int runtime);

}  // namespace surefuse::intercept::device
