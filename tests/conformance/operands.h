// Edge and random operands. They are the same on every machine, since the digests depend on them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sim/float_format.h"

namespace surefuse::conformance {

/// How many sets of operands each form is run on.
constexpr std::size_t kCases = 4096;

struct OperandType {
  explicit OperandType(const std::string& text);  // "f16x2", "u32:small"

  std::optional<sim::FloatFormat> format;  // of an element
  int element_bits = 1;
  int elements = 1;
  std::string range;

  /// 1 for a predicate. PTX has no use for registers of 8 bits.
  int register_bits() const;
  std::uint64_t element(std::uint64_t bits, int index) const;
};

/// `kCases` values for the first type, then for the second, and so on. Every pair of edge values comes first.
const std::vector<std::uint64_t>& operands_for(const std::vector<std::string>& types);

/// How many mixes of magnitudes `factors_for` has: ordinary ones, wide ones, those that underflow or
/// overflow, edge values among zeros, and so on.
constexpr int kMixes = 8;

/// `bytes` of matrix elements for each mix in turn. Most sums of their products are finite, or they would
/// show nothing.
const std::vector<std::uint8_t>& factors_for(const std::string& type, std::size_t bytes);
/// Likewise, what the products are added to.
const std::vector<std::uint8_t>& addends_for(const std::string& type, std::size_t bytes);

}  // namespace surefuse::conformance
