// Compares what two runs of one command launched. Threads and processes launch in any order, so only how
// often each launch occurs counts.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "runtime/observe/trace.h"

namespace surefuse::diff {

struct Trace {
  std::string label;   // such as "run 2"
  std::string folder;  // which holds the kernels' code
  std::vector<runtime::TracedLaunch> launches;
};

struct TraceDifference {
  std::string_view kind;  // "code", "results", "inputs" or "launches"
  std::string kernel;
  std::string message;
  std::string diff;  // of the code, where that differs
};

/// The difference that comes first in `a`.
std::optional<TraceDifference> compare_traces(const Trace& a, const Trace& b);

}  // namespace surefuse::diff
