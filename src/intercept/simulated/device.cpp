#include "intercept/simulated/device.h"

#include <algorithm>
#include <cstring>
#include <iterator>

#include "support/integers.h"

namespace surefuse::intercept::device {
namespace {

// By `CUdevice_attribute`.
// clang-format off
constexpr int kAttributes[] = {
    /*   0 */ 0, 1024, 1024, 1024, 64, 2147483647, 65535, 65535,
    /*   8 */ 49152, 65536, 32, 2147483647, 65536, 1980000, 512, 1,
    /*  16 */ 132, 0, 0, 1, 0, 131072, 131072, 65536,
    /*  24 */ 16384, 16384, 16384, 32768, 32768, 2048, 512, 1,
    /*  32 */ 1, 0, 0, 0, 3201000, 6016, 62914560, 2048,
    /*  40 */ 3, 1, 32768, 2048, 1, 32768, 32768, 8192,
    /*  48 */ 8192, 32768, 0, 32, 32768, 32768, 2046, 32768,
    /*  56 */ 131072, 65536, 16384, 16384, 16384, 32768, 2048, 32768,
    /*  64 */ 32768, 2048, 32768, 32768, 2046, 268435456, 131072, 65000,
    /*  72 */ 2097120, 32768, 32768, 9, 0, 32768, 1, 1,
    /*  80 */ 1, 233472, 65536, 1, 0, 0, 0, 2,
    /*  88 */ 0, 1, 1, 1, 0, 0, 0, 1,
    /*  96 */ 0, 232448, 0, 1, 0, 0, 0, 0,
    /* 104 */ 0, 0, 32, 0, 39321600, 134217728, 0, 1024,
    /* 112 */ 0, 0, 0, 1, 0, 0, 0, 0,
    /* 120 */ 1, 0, 0, 0, 0, 0, 0, 1,
};
// clang-format on

/// A member of `cudaDeviceProp`, which holds an attribute.
struct Member {
  enum Form : std::uint8_t { Int, Size, IntBefore13 };

  constexpr Member(int attribute, Form form = Int) : attribute(attribute), form(form) {}
  int attribute;
  Form form;
};

constexpr Member size(int attribute) { return {attribute, Member::Size}; }
constexpr Member old(int attribute) { return {attribute, Member::IntBefore13}; }

// Those after `totalGlobalMem`, in order.
// clang-format off
constexpr Member kMembers[] = {
    size(8), 12, 10, size(11), 1, 2, 3, 4, 5, 6, 7, old(13), size(9), 75, 76,                   // to minor
    size(14), size(51), old(15), 16, old(17), 18, 19, old(20),                                  // to computeMode
    21, 77, old(69), 22, 23, 73, 74, 70, 71, 72, 45, 46, 24, 25, 26, 47, 48, 49,                // textures
    52, 42, 43, 27, 28, 29, 53, 54,
    55, 56, 57, 58, 59, 60, 61, 62, 63, 64, 65, 66, 67, 68, size(30),                           // surfaces
    31, 32, 33, 34, 50, 35, 40, 41, old(36), 37, 38, 108, 39, 78, 79, 80, size(81), 82, 83,     // to managedMemory
    84, 85, 86, old(87), 88, 89, 90, 91, 95, old(96), size(97), 100, 101, 106, 109, size(111),
    99, 112, 113, 114, 115, 116, 117, 118, 119, 121, 125, 120, 129};
// clang-format on

constexpr std::size_t kMemoryMember = 288;
constexpr std::size_t kReservedBytes = 63 * sizeof(int);

}  // namespace

int attribute(int which) { return which >= 0 && which < std::ssize(kAttributes) ? kAttributes[which] : 0; }

int resident_blocks(std::uint64_t threads, std::uint64_t shared_bytes) {
  constexpr std::int64_t kWarp = 32;
  constexpr std::int64_t kSharedGranule = 128;
  if (threads == 0 || threads > attribute(kThreadsPerBlock) ||
      shared_bytes > attribute(kSharedBytesOnRequest))
    return 0;
  const std::int64_t taken = round_up(shared_bytes + attribute(kReservedSharedBytes), kSharedGranule);
  return std::min<std::int64_t>({attribute(kBlocksPerMultiprocessor),
                                 attribute(kThreadsPerMultiprocessor) / round_up(threads, kWarp),
                                 attribute(kSharedBytesPerMultiprocessor) / taken});
}

void describe(void* properties, int runtime) {
  std::string bytes(kName);
  bytes.resize(kMemoryMember);
  const auto append = [&](auto value) {
    bytes.resize(round_up(bytes.size(), sizeof value));
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  };
  append(kMemoryBytes);
  for (const auto [which, form] : kMembers) {
    if (form == Member::Size) append(static_cast<std::size_t>(attribute(which)));
    if (form == Member::Int || (form == Member::IntBefore13 && runtime < 13)) append(attribute(which));
  }
  bytes.append(kReservedBytes, '\0');
  std::memcpy(properties, bytes.data(), bytes.size());
}

}  // namespace surefuse::intercept::device
