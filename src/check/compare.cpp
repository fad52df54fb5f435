#include "check/compare.h"

#include <algorithm>
#include <cmath>

namespace surefuse::check {
namespace {

using graph::Literal;
using reference::HostTensor;

/// For a narrow float, a few units in its last place.
double default_relative_tolerance(DType dtype) {
  switch (dtype) {
    case DType::F16: return 4e-3;
    case DType::BF16: return 2e-2;
    case DType::F8E4M3: return 0.125;
    case DType::F8E5M2: return 0.25;
    default: return graph::is_float(dtype) ? 1e-3 : 0;
  }
}

}  // namespace

double real_of(Literal value) {
  return graph::is_float(value.dtype) ? value.real() : static_cast<double>(value.integer());
}

double Tolerance::around(Literal expected) const {
  const double magnitude = std::fabs(real_of(expected));
  return std::isfinite(magnitude) ? absolute + relative * magnitude : 0;
}

double typical_size(const HostTensor& tensor) {
  double largest = 0;
  long double total = 0;
  std::int64_t count = 0;
  for (std::int64_t i = 0, size = tensor.size(); i < size; ++i) {
    const double magnitude = std::fabs(real_of(tensor.at(i)));
    if (!std::isfinite(magnitude)) continue;
    largest = std::max(largest, magnitude);
    total += magnitude;
    ++count;
  }
  // With one bit or two of precision, the relative part is already all that can be spared.
  const double most = size_of(tensor.dtype) == 1 ? 0.25 : 4;
  return count == 0 ? 0 : static_cast<double>(std::min<long double>(largest, most * total / count));
}

double distance(Literal a, Literal b) {
  if (a == b) return 0;
  if (!graph::is_float(a.dtype)) {
    const std::int64_t least = std::min(a.integer(), b.integer());
    const std::int64_t most = std::max(a.integer(), b.integer());
    return static_cast<double>(static_cast<std::uint64_t>(most) - static_cast<std::uint64_t>(least));
  }
  const double first = a.real();
  const double second = b.real();
  if (std::isnan(first) || std::isnan(second)) return std::isnan(first) == std::isnan(second) ? 0 : HUGE_VAL;
  return std::fabs(first - second);
}

Tolerance tolerance_for(const HostTensor& expected, std::optional<double> relative,
                        std::optional<double> absolute) {
  const double chosen = relative.value_or(default_relative_tolerance(expected.dtype));
  if (absolute) return {chosen, *absolute};
  return {chosen, graph::is_float(expected.dtype) ? chosen * typical_size(expected) : 0};
}

std::vector<std::int64_t> find_mismatches(const HostTensor& got, const HostTensor& expected,
                                          Tolerance tolerance) {
  std::vector<std::int64_t> positions;
  for (std::int64_t i = 0, size = expected.size(); i < size; ++i) {
    const Literal wanted = expected.at(i);
    const double error = distance(got.at(i), wanted);
    if (std::isinf(error) || error > tolerance.around(wanted)) positions.push_back(i);
  }
  return positions;
}

}  // namespace surefuse::check
