// Copies and fills, which carry along whether each byte has been written.
#pragma once

#include <string>

#include "intercept/cuda_abi.h"
#include "intercept/simulated/simulated_gpu.h"

namespace surefuse::intercept {

/// Rows of bytes, in slices.
struct Rows {
  Address address = 0;
  std::uint64_t pitch = 0;
  std::uint64_t rows_per_slice = 0;

  /// From a position whose x is in bytes.
  Rows from(abi::Extent position) const {
    return {address + (position.depth * rows_per_slice + position.height) * pitch + position.width, pitch,
            rows_per_slice};
  }
};

/// Part of an array. Throws an `InvalidCall` unless so many bytes, rows and slices fit there.
Rows rows_of_array(Memory& memory, Address array, abi::Extent position, abi::Extent extent);

/// The width of an extent is in bytes. `work` names the call, for a race.
struct Copy {
  Rows to;
  Rows from;
  abi::Extent extent;

  /// Throws an `InvalidCall` if a side leaves its allocation.
  void validate(Memory& memory) const;
  void run(SimulatedGpu& gpu, const std::string& work) const;
};

struct Fill {
  Rows to;
  std::string pattern;
  abi::Extent extent;

  void validate(Memory& memory) const;
  void run(SimulatedGpu& gpu, const std::string& work) const;
};

}  // namespace surefuse::intercept
