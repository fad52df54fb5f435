// The cost model that fusion and the schedulers share. It describes one large GPU, a Hopper, whatever the
// target is, so that choices follow from the program alone. Its times rank alternatives, and promise nothing.
#pragma once

#include <cstdint>

#include "graph/dtype.h"
#include "graph/ops.h"
#include "plan/math.h"

namespace surefuse::plan {

constexpr std::int64_t kMultiprocessors = 132;
constexpr std::int64_t kRegistersOfMultiprocessor = 65536;
/// The least that moves between the caches, and the most that one request does.
constexpr std::int64_t kSectorBytes = 32;
constexpr std::int64_t kLineBytes = 128;
/// A thread that writes neighbouring bytes in several stores fills each sector in parts. On an H200 that
/// mostly costs nothing up to this many bytes, and can halve the speed beyond.
constexpr std::int64_t kMostSplitStoreBytes = 24;
/// How many instructions the GPU can issue, over all threads, while DRAM moves a byte.
constexpr double kInstructionsPerByte = 7;

/// 16 f32 lanes fill an AVX-512 register. Narrower CPUs use two or four registers for one vector.
constexpr std::int64_t kCpuVector = 16;

/// A kernel that moves fewer bytes takes less time than it does to launch.
constexpr std::int64_t kBytesInLaunchTime = 1 << 21;

/// A scatter of more terms than the first, into no more 32-bit elements than the second, is privatized: each
/// block accumulates in shared memory.
constexpr std::int64_t kMostTermsNotPrivatized = 1 << 21;
constexpr std::int64_t kMostPrivateElements = 8192;

/// The issue slots that an elementwise operation takes for one element.
double instructions_of(graph::Op op, DType dtype, Accuracy accuracy);

/// How many times its own bytes an access moves, if they lie in runs of this length.
double sector_waste(double run_bytes);

/// What one block holds of a multiprocessor.
struct Footprint {
  std::int64_t threads = 1;
  std::int64_t registers = 0;  // of each thread
  std::int64_t shared_bytes = 0;
};

/// The registers that each may have, of this many threads on one multiprocessor.
std::int64_t most_registers(std::int64_t threads);

/// How many such blocks a multiprocessor runs at once, if it has this much shared memory.
std::int64_t resident_blocks(const Footprint& block, std::int64_t shared_bytes);

/// What a launch asks of each resource.
struct KernelCost {
  double blocks = 1;
  double threads = 1;          // of a block
  double resident_blocks = 1;  // of a multiprocessor
  double cluster = 1;

  // Of all blocks together.
  double dram_bytes = 0;
  double dram_runs = 0;      // contiguous pieces, each of which starts a new burst
  double lone_sectors = 0;   // of those, the ones that use half of a burst
  double exposed_bytes = 0;  // that move while nothing else does
  double l2_bytes = 0;
  double partial_sectors = 0;  // that a store fills only in part
  double l1_requests = 0;      // one for each line that a warp's access touches

  // Of one thread, each after the other.
  double instructions = 0;
  double waits = 0;  // for memory
  double barriers = 0;
  double cluster_barriers = 0;
  double further_launches = 0;
};

/// A kernel is as slow as its busiest resource, or as its blocks' own waits if too few run to hide those.
double microseconds(const KernelCost& cost);

}  // namespace surefuse::plan
