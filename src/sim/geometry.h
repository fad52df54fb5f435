// Numbers blocks and warps in the order in which they start: cluster by cluster, then by rank.
#pragma once

#include <cstdint>

#include "sim/lanes.h"
#include "sim/program.h"
#include "sim/simulator.h"

namespace surefuse::sim {

// An H100's. Blocks that wait for one another finish only if they all fit at once.
inline constexpr uint64_t kMultiprocessors = 132;
inline constexpr uint64_t kWarpsPerMultiprocessor = 64;
inline constexpr uint64_t kBlocksPerMultiprocessor = 32;

inline constexpr uint32_t kWarpsPerWarpgroup = 4;

using BlockId = uint32_t;

/// The block, then the warp's index in the block.
using WarpId = uint32_t;
inline constexpr int kWarpIdBits = 5;
inline constexpr uint64_t kMaxBlocks = uint64_t{1} << 26;

constexpr BlockId block_of(WarpId warp) { return warp >> kWarpIdBits; }
constexpr uint32_t index_in_block(WarpId warp) { return warp & low_bits(kWarpIdBits); }

/// A thread at an instruction.
struct Spot {
  WarpId warp = 0;
  int lane = 0;
  Pc pc = 0;
};

inline Dim3 coordinates(uint32_t index, Dim3 extents) {
  return {index % extents.x, index / extents.x % extents.y, index / extents.x / extents.y};
}

struct Geometry {
  Dim3 grid;
  Dim3 block;
  Dim3 cluster;

  Dim3 clusters() const { return {grid.x / cluster.x, grid.y / cluster.y, grid.z / cluster.z}; }
  uint32_t cluster_size() const { return static_cast<uint32_t>(cluster.count()); }
  uint32_t warps_per_block() const {
    return static_cast<uint32_t>((block.count() + kWarpSize - 1) / kWarpSize);
  }

  Dim3 cluster_index(BlockId id) const { return coordinates(id / cluster_size(), clusters()); }
  Dim3 index_in_cluster(BlockId id) const { return coordinates(id % cluster_size(), cluster); }

  Dim3 block_index(BlockId id) const {
    const Dim3 outer = cluster_index(id);
    const Dim3 inner = index_in_cluster(id);
    return {outer.x * cluster.x + inner.x, outer.y * cluster.y + inner.y, outer.z * cluster.z + inner.z};
  }

  Dim3 thread_index(WarpId warp, int lane) const {
    return coordinates(index_in_block(warp) * kWarpSize + lane, block);
  }

  /// Equal for two blocks exactly when each is within `scope` of the other.
  uint32_t domain(BlockId id, Scope scope) const {
    return scope == Scope::Block ? id : scope == Scope::Cluster ? id / cluster_size() : 0;
  }
};

}  // namespace surefuse::sim
