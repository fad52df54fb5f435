#include "check/rounding.h"

#include <algorithm>
#include <cmath>

#include "check/input_kinds.h"
#include "support/error.h"

namespace surefuse::check {
namespace {

using graph::Literal;
using reference::HostTensor;

// With these, a sound element is all but certain to meet a sample that moves it far enough.
constexpr int kMostSamples = 24;
constexpr double kMargin = 3;

// The search ends early if so many elements, after so many samples, are so many times too far off.
constexpr std::size_t kManyElements = 16;
constexpr int kFewSamples = 4;
constexpr double kHopeless = 100;

/// Samples come in opposite pairs, so that a value beside a threshold crosses it in one of them. Each leans
/// to one side, as truncation does. With `keeps_ties`, equal values stay equal.
HostTensor perturbed(HostTensor tensor, double error, int sample, std::uint64_t stream, bool keeps_ties) {
  const double sign = sample % 2 == 0 ? 1 : -1;
  for (std::int64_t i = 0, size = tensor.size(); i < size; ++i) {
    const Literal value = tensor.at(i);
    const double step = 2.5 * uniform_at(stream, keeps_ties ? value.bits : i) - 1;
    const Literal moved = Literal::of_real(tensor.dtype, value.real() * (1 + sign * step * error));
    if (std::isfinite(moved.real())) tensor.set(i, moved);
  }
  return tensor;
}

/// The mismatches of one output, each with how far the spec has been seen to move there.
class Suspects {
 public:
  Suspects(const HostTensor& got, Comparison& comparison)
      : got_(got), comparison_(comparison), reaches_(comparison.mismatches.size()) {}

  bool empty() const { return reaches_.empty(); }
  bool is_discrete() const { return !graph::is_float(got_.dtype); }

  /// Returns how many are hopeless.
  std::size_t excuse_by(const HostTensor& moved) {
    std::vector<std::int64_t>& positions = comparison_.mismatches;
    std::size_t kept = 0;
    std::size_t hopeless = 0;
    for (std::size_t i = 0; i < positions.size(); ++i) {
      const Literal expected = comparison_.expected.at(positions[i]);
      const double reach = std::max(reaches_[i], distance(moved.at(positions[i]), expected));
      const double allowed = comparison_.tolerance.around(expected) + kMargin * reach;
      const double error = distance(got_.at(positions[i]), expected);
      if (error <= allowed) continue;
      hopeless += error > kHopeless * allowed;
      positions[kept] = positions[i];
      reaches_[kept++] = reach;
    }
    positions.resize(kept);
    reaches_.resize(kept);
    return hopeless;
  }

 private:
  const HostTensor& got_;
  Comparison& comparison_;
  std::vector<double> reaches_;
};

}  // namespace

void excuse_rounding(const Spec& spec, const Tensors& inputs, std::span<const double> errors,
                     Report& report) {
  std::vector<Suspects> outputs;
  outputs.reserve(report.comparisons.size());
  for (Comparison& comparison : report.comparisons)
    outputs.emplace_back(report.tensors[comparison.tensor].values, comparison);

  for (int sample = 0; sample < kMostSamples; ++sample) {
    if (std::all_of(outputs.begin(), outputs.end(), [](const Suspects& each) { return each.empty(); }))
      return;
    // No rounding breaks a tie between equal inputs, so the index of a maximum must be the spec's.
    const bool keeps_ties = std::any_of(outputs.begin(), outputs.end(), [](const Suspects& each) {
      return !each.empty() && each.is_discrete();
    });
    Tensors nearby = inputs;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!graph::is_float(inputs[i].dtype) || spec.inputs[i].is_scalar) continue;
      const std::uint64_t stream = reference::random_word(sample / 2, keeps_ties ? 0 : i);
      nearby[i] = perturbed(std::move(nearby[i]), errors[i], sample, stream, keeps_ties);
    }
    if (nearby == inputs) continue;
    Tensors moved;
    try {
      moved = spec.evaluate(nearby);
    } catch (const Error&) {
      continue;  // an input has left the spec's domain
    }
    std::size_t hopeless = 0;
    for (std::size_t i = 0; i < outputs.size(); ++i) hopeless += outputs[i].excuse_by(moved[i]);
    if (sample + 1 >= kFewSamples && hopeless >= kManyElements) return;
  }
}

}  // namespace surefuse::check
