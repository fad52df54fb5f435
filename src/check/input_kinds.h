// The kinds of values that a kernel is tried on. Each shows mistakes that the others hide.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "check/spec.h"

namespace surefuse::check {

enum class InputKind : std::uint8_t {
  Small,           // in [-0.5, 0.5), where the tolerance is tightest
  Wide,            // a missing clamp, or a function that is right only near 0
  Negative,        // a maximum that starts from 0, or padding with zeros
  Offset,          // an exponential that overflows, or a variance that cancels
  NegativeOffset,  // the same at the other end, and a softmax whose maximum starts from 0
  Constant,        // a missing epsilon, or a tie that is broken the wrong way
};

inline constexpr InputKind kInputKinds[] = {InputKind::Small,          InputKind::Wide,
                                            InputKind::Negative,       InputKind::Offset,
                                            InputKind::NegativeOffset, InputKind::Constant};

std::string_view name_of(InputKind kind);
InputKind parse_input_kind(const std::string& name);

/// The spec's own inputs are the small ones. Scalars, indices and what the user gave stay as they are.
Tensors inputs_of_kind(const Spec& spec, InputKind kind);

/// Small values, for a tensor that no spec describes.
reference::HostTensor random_tensor(DType dtype, reference::Extents shape, std::uint64_t seed);

/// The distance from 1 to the next float.
double epsilon_of(DType dtype);

/// A number in [0, 1) that depends on nothing but the two.
double uniform_at(std::uint64_t stream, std::uint64_t position);

}  // namespace surefuse::check
