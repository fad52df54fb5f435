// Compares two folders of dumped launches: ours, or d4r's, which have no manifest.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "diff/buffers.h"
#include "files/dump.h"

namespace surefuse::diff {

struct FilePair {
  enum class State : std::uint8_t { Ok, Differs, MissingInA, MissingInB };

  State state = State::Ok;
  std::string file_a;  // within the folder; empty if there is none
  std::string file_b;
  std::string kernel;
  std::string argument;  // its name, if a manifest gives it
  BufferDifference difference;
  std::string damage;  // how a file disagrees with its manifest, which makes the pair differ
};

/// A launch in which two runs part.
struct Divergence {
  std::string kernel;
  std::int64_t launch_a = 0;
  std::int64_t launch_b = 0;
  std::string argument;
  std::string detail;
  std::optional<BufferDifference> difference;  // unless the argument is a number
  std::string process_a;                       // as `files::dumped_processes` names them
  std::string process_b;
};

struct DumpComparison {
  std::vector<FilePair> pairs;  // in the order of A's launches, and then those that only B has

  // These need both manifests. Of several processes, the one with the earliest such launch is taken.
  std::optional<Divergence> first_fault;   // the earliest launch whose inputs agree and whose outputs do not
  std::optional<Divergence> misalignment;  // inputs that differ before any launch has made a difference

  std::int64_t count(FilePair::State state) const;
  bool is_equal() const { return count(FilePair::State::Ok) == std::ssize(pairs) && !misalignment; }
};

/// Pairs the folders' processes by rank, and then by how long they agree. Takes the kernels whose names
/// contain `kernel`, and calls `progress(done, all)` before each pair. Throws an `Error` if there is nothing
/// to compare, or a manifest is damaged.
DumpComparison compare_dumps(const std::string& a, const std::string& b, const std::string& kernel,
                             const std::function<void(std::size_t, std::size_t)>& progress);

}  // namespace surefuse::diff
