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

double real_of(Literal value) {
  return graph::is_float(value.dtype) ? value.real() : static_cast<double>(value.integer());
}

/// The largest finite magnitude, but at most four times their mean, so that outliers do not excuse the rest.
double typical_size(const HostTensor& tensor) {
  double largest = 0;
  long double total = 0;
  std::int64_t count = 0;
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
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

bool is_close(Literal got, Literal expected, Tolerance tolerance) {
  if (got == expected) return true;
  const double allowed = tolerance.absolute + tolerance.relative * std::fabs(real_of(expected));
  if (!graph::is_float(got.dtype)) {
    const std::int64_t a = got.integer();
    const std::int64_t b = expected.integer();
    const auto distance =
        static_cast<std::uint64_t>(std::max(a, b)) - static_cast<std::uint64_t>(std::min(a, b));
    return static_cast<double>(distance) <= allowed;
  }
  const double a = got.real();
  const double b = expected.real();
  if (std::isnan(b)) return std::isnan(a);
  return std::isfinite(a) && std::isfinite(b) && std::fabs(a - b) <= allowed;
}

}  // namespace

Tolerance tolerance_for(const HostTensor& expected, std::optional<double> relative,
                        std::optional<double> absolute) {
  const double chosen = relative.value_or(default_relative_tolerance(expected.dtype));
  if (absolute) return {chosen, *absolute};
  return {chosen, graph::is_float(expected.dtype) ? chosen * typical_size(expected) : 0};
}

std::vector<std::int64_t> find_mismatches(const HostTensor& got, const HostTensor& expected,
                                          Tolerance tolerance) {
  std::vector<std::int64_t> positions;
  for (std::int64_t i = 0; i < expected.size(); ++i) {
    if (!is_close(got.at(i), expected.at(i), tolerance)) positions.push_back(i);
  }
  return positions;
}

}  // namespace surefuse::check
