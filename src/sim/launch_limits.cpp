#include "sim/launch_limits.h"

#include <algorithm>

#include "sim/addresses.h"
#include "sim/registers.h"
#include "support/error.h"

namespace surefuse::sim {
namespace {

// The limits of sm_90.
constexpr uint64_t kThreadsPerBlock = 1024;
constexpr uint32_t kDeepestBlock = 64;
constexpr uint32_t kGridHeight = 65535;
constexpr uint64_t kBlocksPerCluster = 16;
constexpr uint64_t kStaticSharedBytes = 48 * 1024;
constexpr int kFirstWithClusters = 90;
// A quarter of a slot, so that an overrun stays nearest to its own buffer.
constexpr uint64_t kLargestBuffer = uint64_t{1} << (kGlobalLayout.bits - 2);

void validate_target(const ptx::File& file, const Gpu& gpu) {
  if (file.capability > gpu.capability || (file.target.ends_with('a') && file.capability != gpu.capability))
    fail("{} is for {}, and does not run on sm_{}", file.name, file.target, gpu.capability);
}

void validate_block(const Kernel& kernel, Dim3 block) {
  const bool fits = block.x <= kThreadsPerBlock && block.y <= kThreadsPerBlock && block.z <= kDeepestBlock;
  if (!fits || block.count() == 0 || block.count() > kThreadsPerBlock) {
    fail("a block has 1 to {} threads, at most {} along z; {} was given", kThreadsPerBlock, kDeepestBlock,
         describe(block));
  }
  if (kernel.required_block && block != *kernel.required_block) {
    fail("{} needs a block of {}; {} was given", kernel.name, describe(*kernel.required_block),
         describe(block));
  }
  if (kernel.largest_block && block.count() > kernel.largest_block->count()) {
    fail("{} allows {} threads in a block; {} was given", kernel.name, kernel.largest_block->count(),
         describe(block));
  }
}

Geometry validated_geometry(const Kernel& kernel, const Launch& launch) {
  const Dim3 grid = launch.grid;
  const Dim3 cluster = launch.cluster.value_or(kernel.required_cluster.value_or(Dim3{}));
  validate_block(kernel, launch.block);
  if (launch.wave_size != kWarpSize && launch.wave_size != 2 * kWarpSize)
    fail("a wave has 32 or 64 lanes; {} was given", launch.wave_size);
  if (grid.y > kGridHeight || grid.z > kGridHeight || grid.count() == 0 || grid.count() > kMaxBlocks) {
    fail("a grid has 1 to {} blocks, at most {} along y and z; {} was given", kMaxBlocks, kGridHeight,
         describe(grid));
  }
  if (kernel.required_cluster && cluster != *kernel.required_cluster) {
    fail("{} needs a cluster of {}; {} was given", kernel.name, describe(*kernel.required_cluster),
         describe(cluster));
  }
  if (std::max({cluster.x, cluster.y, cluster.z}) > kBlocksPerCluster || cluster.count() == 0 ||
      cluster.count() > kBlocksPerCluster) {
    fail("a cluster has 1 to {} blocks; {} was given", kBlocksPerCluster, describe(cluster));
  }
  if (grid.x % cluster.x != 0 || grid.y % cluster.y != 0 || grid.z % cluster.z != 0) {
    fail("clusters of {} do not divide a grid of {}", describe(cluster), describe(grid));
  }
  return {grid, launch.block, cluster};
}

bool overlap(const Buffer& a, const Buffer& b) {
  const auto first = reinterpret_cast<uintptr_t>(a.data);
  const auto second = reinterpret_cast<uintptr_t>(b.data);
  return std::max(first, second) < std::min(first + a.size, second + b.size);
}

void validate_arguments(const Kernel& kernel, const Launch& launch) {
  if (launch.parameters.size() < kernel.parameter_bytes) {
    fail("{} takes {} bytes of parameters; {} were given", kernel.name, kernel.parameter_bytes,
         launch.parameters.size());
  }
  for (const Buffer& buffer : launch.buffers) {
    if (buffer.size > kLargestBuffer || (!buffer.data && buffer.size > 0))
      fail("buffer {} is null or too large", buffer.name);
    for (const std::span<const uint8_t> mask : {buffer.element_mask, buffer.unwritten}) {
      if (!mask.empty() && mask.size() != buffer.size)
        fail("buffer {} has {} bytes, but its mask {}", buffer.name, buffer.size, mask.size());
    }
    for (const Buffer& other : launch.buffers) {
      if (&other != &buffer && buffer.role != Role::Input && overlap(buffer, other)) {
        fail("buffers {} and {} overlap, and {} may be written: pass them as one", buffer.name, other.name,
             buffer.name);
      }
    }
  }
}

void validate_shared_memory(const ptx::File& file, const Kernel& kernel, const Program& program,
                            const Launch& launch, const Gpu& gpu) {
  const uint64_t declared = program.static_shared_bytes;
  const uint64_t given = launch.dynamic_shared_bytes;
  if (given > gpu.shared_bytes || declared + given > gpu.shared_bytes) {
    fail("a block has {} bytes of shared memory on sm_{}; {} declares {} and was given {} more",
         gpu.shared_bytes, gpu.capability, kernel.name, declared, given);
  }
  if (declared > kStaticSharedBytes && !file.is_specific()) {
    fail("{} declares {} bytes of static shared memory, and {} allows {}; the rest must be dynamic",
         kernel.name, declared, file.target, kStaticSharedBytes);
  }
  const uint64_t dynamic_end = given == 0 ? 0 : program.dynamic_shared_start() + given;
  if (!program.products.empty() && dynamic_end + program.shared_array_depth > kDescriptorRange)
    fail("{} has too many shared arrays for the simulator to tell which one a matrix descriptor means",
         kernel.name);
}

void validate_registers(const Kernel& kernel, const Program& program, const Launch& launch) {
  uint64_t needed = std::max(launch.registers.value_or(0), program.registers_at_entry);
  if (program.registers_at_entry == 0) {
    for (const WarpgroupProduct& product : program.products)  // and one more, for an address
      needed = std::max<uint64_t>(needed, product.accumulators.size() + 1);
  }
  const uint32_t budget = register_budget(launch.block.count());
  if (needed > budget) {
    fail("{} needs at least {} registers for each thread, and a block of {} threads can have {}", kernel.name,
         needed, launch.block.count(), budget);
  }
}

}  // namespace

Geometry validate_launch(const ptx::File& file, const Kernel& kernel, const Program& program,
                         const Launch& launch, const Gpu& gpu) {
  validate_target(file, gpu);
  const Geometry geometry = validated_geometry(kernel, launch);
  if (geometry.cluster_size() > 1 && gpu.capability < kFirstWithClusters)
    fail("sm_{} has no clusters; {} was given", gpu.capability, describe(geometry.cluster));
  validate_arguments(kernel, launch);
  validate_shared_memory(file, kernel, program, launch, gpu);
  validate_registers(kernel, program, launch);
  return geometry;
}

}  // namespace surefuse::sim
