// All that a check found out, as plain values.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "check/compare.h"
#include "check/input_kinds.h"
#include "check/waiver.h"
#include "reference/host_tensor.h"
#include "sim/simulator.h"

namespace surefuse::check {

/// An input, an output or a scratch buffer. Findings and accesses refer to these by their index.
struct Tensor {
  std::string name;
  sim::Role role = sim::Role::Input;
  reference::HostTensor values;  // after the launch
  bool filled = false;           // before it, with zeros or with an input's values
};

struct Report {
  std::string file;
  std::string kernel;
  std::string spec;  // empty if there is none
  std::string device;
  sim::Dim3 grid;
  sim::Dim3 block;
  std::optional<sim::Dim3> cluster;
  std::int64_t shared_bytes = 0;
  std::vector<std::string> arguments;  // "x", "N=200"

  std::optional<InputKind> input_kind;  // of the launch that is described, if it had random inputs
  std::vector<InputKind> input_kinds;   // all that were tried
  std::uint64_t seed = 0;
  std::vector<Waiver> waivers;

  std::vector<Tensor> tensors;          // the spec's inputs, its outputs, and any scratch
  std::vector<Comparison> comparisons;  // one for each output, unless the kernel did not finish
  std::string stopped;                  // why it did not finish

  bool accesses_checked = false;
  sim::Outcome outcome;
  std::map<std::pair<std::string, int>, std::string> source_lines;  // of the findings, by file and line
  std::vector<std::string> notes;

  bool allows(const sim::Finding& finding) const;
  bool allows_wrong_results() const;
  bool results_pass() const;
  bool accesses_pass() const;
  bool passed() const { return results_pass() && accesses_pass(); }
};

// The phrases that the text, the JSON and the page share.

/// A finding of any kind, wrong results included.
struct Entry {
  std::string_view kind;
  std::string message;
  std::string argument;
  std::optional<sim::Site> site;
  const sim::Finding* finding = nullptr;  // null for a wrong result
  bool allowed = false;

  /// The other access of a race, if that is on another line.
  std::optional<sim::Site> other_line() const;
};

/// The faults in accesses come first, since they tend to cause the wrong results.
std::vector<Entry> entries_of(const Report& report);

/// "passed", "FAILED: ..." or "not checked: ..."
std::string results_verdict(const Report& report);
std::string accesses_verdict(const Report& report);

/// "add of add.cu, against add.fuse"
std::string describe_subject(const Report& report);
std::string describe_launch(const Report& report);
/// "block (1, 0, 0), thread (8, 0, 0), at add.cu:3"
std::string describe(const sim::Site& site);
/// Empty if it is not known.
std::string source_line(const Report& report, const sim::Site& site);
/// "0..127, 128..131 (INVALID)". Evenly spaced ranges are told as one, and a long list is cut short.
std::string describe(const std::vector<sim::AccessRange>& ranges);

/// The blocks that touched memory, each with its accesses.
struct BlockSummary {
  sim::Dim3 index;
  std::vector<const sim::BlockAccesses*> accesses;
  std::vector<const sim::BlockAccesses*> shared_accesses;
  bool faulty = false;
};

struct ShownBlocks {
  std::vector<BlockSummary> blocks;  // in the grid's order
  std::int64_t omitted = 0;
  std::int64_t omitted_faulty = 0;
};

/// At most `most` blocks. The faulty ones are kept first, and then those at the ends of the grid.
ShownBlocks blocks_to_show(const Report& report, std::size_t most);
/// "3 more blocks, 1 of them with faults"; empty if none is omitted.
std::string describe_omitted(const ShownBlocks& shown);

}  // namespace surefuse::check
