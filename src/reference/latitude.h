// Where the numerics rules let a kernel depart from one correct rounding for each operation. This reads the
// rules afresh, and not the compiler's plan, so that a plan that takes too much is caught.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "graph/program.h"
#include "plan/math.h"

namespace surefuse::reference {

constexpr int kUlpsOfAFunction = 4;
constexpr double kCoarseError = 0x1p-16;

enum class Rounding : std::uint8_t {
  Correct,
  Optional,  // a product that may be contracted into an FMA
  Ulps,      // within `kUlpsOfAFunction`
  Coarse,    // within a relative `kCoarseError`
};

struct Latitude {
  Rounding rounding = Rounding::Correct;
  /// For a sum of `exp(x - max(x))`, which may be taken with a running maximum: how its `exp` is rounded.
  std::optional<Rounding> rescaling;
  /// For a reduction, if it is known: the most rounded steps between an element and the result.
  std::optional<std::int64_t> depth;
  /// For a matrix product that tensor cores may compute: even a short sum errs by `depth` steps, and its
  /// terms may be cut toward zero.
  bool truncates = false;
  /// For a matrix product inside attention: its left operand may first be rounded to this dtype.
  std::optional<DType> left_dtype;
};

/// By `ValueId`.
std::vector<Latitude> find_latitude(const graph::Program& program, const plan::MathOptions& math,
                                    const std::vector<std::int64_t>& reduction_depths);

/// For the composition of an `Op::Attention`, which has the latitude `whole`.
std::vector<Latitude> find_attention_latitude(const graph::Program& composed,
                                              std::span<const std::int64_t> symbols, const Latitude& whole);

}  // namespace surefuse::reference
