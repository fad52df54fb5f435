#include "diff/traces.h"

#include <algorithm>
#include <map>

#include "diff/lines.h"
#include "support/files.h"
#include "support/format.h"

namespace surefuse::diff {
namespace {

using runtime::TracedLaunch;
using Launches = std::vector<const TracedLaunch*>;

Launches unmatched_in(const Trace& one, const Trace& other) {
  std::map<TracedLaunch, std::int64_t> left;
  for (const TracedLaunch& launch : other.launches) left[launch] += 1;
  Launches unmatched;
  for (const TracedLaunch& launch : one.launches) {
    if (left[launch]-- <= 0) unmatched.push_back(&launch);
  }
  return unmatched;
}

/// The first of those that share the most with `launch`.
const TracedLaunch& counterpart(const TracedLaunch& launch, const Launches& others) {
  const auto likeness = [&](const TracedLaunch* other) {
    return std::pair(other->kernel == launch.kernel, other->inputs == launch.inputs);
  };
  return **std::max_element(others.begin(), others.end(),
                            [&](const auto* x, const auto* y) { return likeness(x) < likeness(y); });
}

TraceDifference extra_launch(const TracedLaunch& launch, const Trace& has, const Trace& lacks) {
  return {"launches", launch.kernel,
          formatted("{} has a launch of kernel {} that {} lacks", has.label, launch.kernel, lacks.label)};
}

std::string code_diff(const Trace& a, const TracedLaunch& ours, const Trace& b, const TracedLaunch& theirs) {
  const std::string before = read_file(formatted("{}/{}", a.folder, ours.code));
  const std::string after = read_file(formatted("{}/{}", b.folder, theirs.code));
  const bool is_binary = before.find('\0') != std::string::npos || after.find('\0') != std::string::npos;
  return is_binary ? "" : unified_diff(before, after, a.label, b.label);
}

}  // namespace

std::optional<TraceDifference> compare_traces(const Trace& a, const Trace& b) {
  const Launches only_a = unmatched_in(a, b);
  const Launches only_b = unmatched_in(b, a);
  if (only_a.empty() && only_b.empty()) return std::nullopt;
  if (only_a.empty()) return extra_launch(*only_b[0], b, a);
  if (only_b.empty()) return extra_launch(*only_a[0], a, b);

  const TracedLaunch& ours = *only_a[0];
  const TracedLaunch& theirs = counterpart(ours, only_b);
  const std::string place =
      formatted("kernel {} (launch {} of {})", ours.kernel, &ours - a.launches.data(), a.label);
  if (ours.code != theirs.code) {
    const std::string renamed = ours.kernel == theirs.kernel ? "" : ", which runs " + theirs.kernel;
    return TraceDifference{"code", ours.kernel,
                           formatted("the code of {} differs in {}{}", place, b.label, renamed),
                           code_diff(a, ours, b, theirs)};
  }
  if (ours.inputs != theirs.inputs) {
    return TraceDifference{"inputs", ours.kernel,
                           formatted("{} gets other inputs in {}, and no earlier kernel made them differ; "
                                     "is every random seed fixed?",
                                     place, b.label)};
  }
  const auto result =
      std::mismatch(ours.results.begin(), ours.results.end(), theirs.results.begin(), theirs.results.end())
          .first;
  return TraceDifference{"results", ours.kernel,
                         formatted("with the same code and inputs, the result '{}' of {} differs in {}",
                                   result == ours.results.end() ? "" : result->first, place, b.label)};
}

}  // namespace surefuse::diff
