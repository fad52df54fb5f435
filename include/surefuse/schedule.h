#pragma once

#include <cstdint>

namespace surefuse {

/// How a loop runs. On the CPU, blocks are spread over cores, and clusters and threads become plain loops.
enum class Parallel : std::uint8_t { Serial, Block, Cluster, Thread, Vectorize, Unroll };

/// Where a cached tensor is kept.
enum class Memory : std::uint8_t { Registers, Shared };

/// What `compute_at` does with a position that a tensor does not allow.
enum class Inlining : std::uint8_t {
  Strict,       ///< Refuses, and says why.
  BestEffort,   ///< Stops at the deepest position allowed.
  MostInlined,  ///< Ignores the position, and goes as deep as each tensor allows.
};

}  // namespace surefuse
