// Seeded random programs, with their sizes, layouts and schedules.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "testing/run_program.h"

namespace surefuse::test {

struct RandomCase {
  std::vector<std::string> statements;  // inputs too, in order
  std::vector<std::string> outputs;
  std::vector<std::string> schedule;
  RunSetup setup;

  /// A `.fuse` file, with the sizes and layouts in comments.
  std::string text() const;
  /// `setup` without the names that the program does not have.
  RunSetup run_setup() const;
};

/// The same for a seed on every machine, and valid for the CPU and for a GPU.
RandomCase random_case(std::uint64_t seed);

/// Whether it parses, its sizes fit, and its schedule is legal. Throws only for a fault in the compiler.
bool is_valid(const RandomCase& candidate);

}  // namespace surefuse::test
