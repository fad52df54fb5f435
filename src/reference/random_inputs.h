// Seeded inputs for a program. They depend on the seed and on each input's name, and not on the machine.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "graph/program.h"
#include "reference/host_tensor.h"

namespace surefuse::reference {

struct RandomOptions {
  std::uint64_t seed = 0;
  double float_limit = 1;            // floats are uniform in [-limit, limit)
  std::int64_t integer_limit = 100;  // integers are uniform in [-limit, limit], as far as the dtype goes
};

/// Word `position` of Steele, Lea and Flood's SplitMix64 sequence, which any thread can start anywhere.
std::uint64_t random_word(std::uint64_t stream, std::uint64_t position);

/// One tensor for each of `Program::inputs`; a scalar is 0-d. Integers that flow into a `Gather`'s indices
/// are in range. `given` is empty or has one entry for each input, and those that are set are kept.
std::vector<HostTensor> random_inputs(const graph::Program& program, std::span<const std::int64_t> symbols,
                                      const RandomOptions& options = {},
                                      std::vector<std::optional<HostTensor>> given = {});

}  // namespace surefuse::reference
