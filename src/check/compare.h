// Compares a kernel's output with the spec's, within a tolerance.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "reference/host_tensor.h"

namespace surefuse::check {

/// An element passes if `|yours - spec| <= absolute + relative * |spec|`.
struct Tolerance {
  double relative = 0;
  double absolute = 0;

  double around(graph::Literal expected) const;
};

/// Integers must be exact by default. The absolute part is by default the relative one times the size of the
/// expected values, so it suits probabilities as well as large sums.
Tolerance tolerance_for(const reference::HostTensor& expected, std::optional<double> relative = {},
                        std::optional<double> absolute = {});

struct Comparison {
  std::size_t tensor = 0;  // its index in `Report::tensors`
  reference::HostTensor expected;
  Tolerance tolerance;
  std::vector<std::int64_t> mismatches;  // row-major positions, in order
  bool proves_nothing = false;           // the spec is NaN nearly everywhere, on every kind of input

  bool passed() const { return mismatches.empty() && !proves_nothing; }
};

double real_of(graph::Literal value);

/// The largest finite magnitude, but at most four times their mean, so that outliers do not excuse the rest.
double typical_size(const reference::HostTensor& tensor);

/// It is infinite between a finite number and any other, or between an infinity and a NaN.
double distance(graph::Literal a, graph::Literal b);

/// A NaN matches only a NaN, and an infinity only itself.
std::vector<std::int64_t> find_mismatches(const reference::HostTensor& got,
                                          const reference::HostTensor& expected, Tolerance tolerance);

}  // namespace surefuse::check
