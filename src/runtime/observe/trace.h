// How `determinism` watches a command: every process of it appends a line of digests for each launch to one
// file. The same release writes and reads a trace, and then removes it.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "runtime/observe/capture.h"

namespace surefuse::runtime {

/// The variable that names the trace's folder. Only `determinism` sets it.
constexpr const char* kTraceVariable = "SUREFUSE_INTERNAL_TRACE_DIR";

struct TracedLaunch {
  std::string kernel;
  std::string code;    // the name of the file in the trace's folder that holds it: a digest and an extension
  std::string inputs;  // a digest of the numbers, the shapes and all that was read
  std::vector<std::pair<std::string, std::string>> results;  // each written buffer's name and digest

  auto operator<=>(const TracedLaunch&) const = default;
};

/// Returns what `TracedLaunch::code` holds.
std::string add_code_to_trace(const std::string& folder, const std::string& code,
                              const std::string& extension);
void add_launch_to_trace(const std::string& folder, const CapturedLaunch& launch, const std::string& code);

std::vector<TracedLaunch> read_trace(const std::string& folder);

}  // namespace surefuse::runtime
