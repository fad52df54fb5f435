// Tells the errors that rounding can cause from mistakes, by backward error analysis: a sound kernel gives
// the exact result for inputs that are off by a rounding or so. It needs nothing of the spec but its values.
#pragma once

#include <span>

#include "check/report.h"
#include "check/spec.h"

namespace surefuse::check {

/// Some tens of roundings in f32, as in a long sum.
inline constexpr double kF32Error = 0x1p-18;
inline constexpr double kTf32Error = 0x1p-10;

/// Removes the mismatches whose spec moves about as far when each float of the inputs is off by its tensor's
/// relative error. The spec is evaluated again only while some are left.
void excuse_rounding(const Spec& spec, const Tensors& inputs, std::span<const double> errors, Report& report);

}  // namespace surefuse::check
