#include "check/report.h"

#include <algorithm>
#include <tuple>

#include "reference/reference.h"
#include "support/format.h"

namespace surefuse::check {
namespace {

using sim::AccessRange;

constexpr std::size_t kMostPhrases = 6;
constexpr std::size_t kShortestRun = 3;

Entry wrong_result(const Report& report, const Comparison& comparison) {
  const Tensor& tensor = report.tensors[comparison.tensor];
  if (comparison.mismatches.empty()) {
    return {
        kWrongResult,
        formatted(
            "the spec's {} is NaN nearly everywhere, so a match proves nothing; give inputs in its domain",
            tensor.name),
        tensor.name};
  }
  const InputKind kind = report.input_kind.value_or(InputKind::Small);
  const std::int64_t first = comparison.mismatches[0];
  const reference::Extents index = reference::coordinates_of(first, tensor.values.shape);
  return {kWrongResult,
          formatted("{} differs from the spec in {} of {}{}; {}[{}] is {}, and should be {}", tensor.name,
                    comparison.mismatches.size(), counted(tensor.values.size(), "element"),
                    kind == InputKind::Small ? "" : formatted(" on {} inputs", name_of(kind)), tensor.name,
                    join(index, ", "), reference::to_string(tensor.values.at(first)),
                    reference::to_string(comparison.expected.at(first))),
          tensor.name};
}

/// How many ranges from `first` on are alike and evenly spaced.
std::size_t run_length(const std::vector<AccessRange>& ranges, std::size_t first) {
  const AccessRange& model = ranges[first];
  std::size_t end = first + 1;
  while (end < ranges.size() && ranges[end].end - ranges[end].begin == model.end - model.begin &&
         ranges[end].begin - ranges[end - 1].begin == ranges[first + 1].begin - model.begin) {
    ++end;
  }
  return end - first >= kShortestRun ? end - first : 1;
}

void add_phrases(const std::vector<AccessRange>& ranges, std::string_view mark,
                 std::vector<std::string>& phrases) {
  std::size_t next = 0;
  for (std::size_t told = 0; next < ranges.size() && told < kMostPhrases; ++told) {
    const AccessRange& range = ranges[next];
    const std::size_t count = run_length(ranges, next);
    std::string phrase = formatted("{}..{}", range.begin, range.end - 1);
    if (count > 1)
      phrase += formatted(" and {} more at steps of {}", count - 1, ranges[next + 1].begin - range.begin);
    phrases.push_back(phrase + std::string(mark));
    next += count;
  }
  if (next == ranges.size()) return;
  phrases.push_back(
      formatted("{} up to {}{}", counted(ranges.size() - next, "other range"), ranges.back().end - 1, mark));
}

bool has_invalid(const std::vector<AccessRange>& ranges) {
  return std::any_of(ranges.begin(), ranges.end(), [](const AccessRange& range) { return range.invalid; });
}

std::vector<BlockSummary> all_blocks(const sim::Outcome& outcome) {
  std::map<std::tuple<std::uint32_t, std::uint32_t, std::uint32_t>, BlockSummary> by_index;
  const auto summary_of = [&](const sim::BlockAccesses& accesses) -> BlockSummary& {
    const sim::Dim3 index = accesses.block;
    BlockSummary& block =
        by_index.try_emplace({index.z, index.y, index.x}, BlockSummary{index}).first->second;
    block.faulty |= has_invalid(accesses.reads) || has_invalid(accesses.writes);
    return block;
  };
  for (const sim::BlockAccesses& each : outcome.accesses) summary_of(each).accesses.push_back(&each);
  for (const sim::BlockAccesses& each : outcome.shared_accesses)
    summary_of(each).shared_accesses.push_back(&each);

  std::vector<BlockSummary> blocks;
  for (auto& entry : by_index) {
    BlockSummary& block = blocks.emplace_back(std::move(entry.second));
    block.faulty |=
        std::any_of(outcome.findings.begin(), outcome.findings.end(), [&](const sim::Finding& finding) {
          return (finding.site && finding.site->block == block.index) ||
                 (finding.other && finding.other->block == block.index);
        });
  }
  return blocks;
}

/// "2 findings (race, barrier)" of those that are allowed, or of those that are not; empty if there is none.
std::string count_findings(const Report& report, bool allowed) {
  std::vector<std::string_view> kinds;
  auto count = static_cast<long long>(allowed ? 0 : report.outcome.omitted_findings);
  for (const sim::Finding& finding : report.outcome.findings) {
    if (report.allows(finding) != allowed) continue;
    ++count;
    if (std::find(kinds.begin(), kinds.end(), name_of(finding.kind)) == kinds.end())
      kinds.push_back(name_of(finding.kind));
  }
  if (count == 0) return "";
  return formatted("{} ({})", counted(count, allowed ? "allowed finding" : "finding"), join(kinds, ", "));
}

}  // namespace

bool Report::allows(const sim::Finding& finding) const {
  return std::any_of(waivers.begin(), waivers.end(),
                     [&](const Waiver& each) { return each.covers(finding); });
}

bool Report::allows_wrong_results() const {
  return std::any_of(waivers.begin(), waivers.end(),
                     [](const Waiver& each) { return each.kind == kWrongResult; });
}

bool Report::results_pass() const {
  const auto passes = [](const Comparison& comparison) { return comparison.passed(); };
  return stopped.empty() &&
         (allows_wrong_results() || std::all_of(comparisons.begin(), comparisons.end(), passes));
}

bool Report::accesses_pass() const {
  return std::all_of(outcome.findings.begin(), outcome.findings.end(),
                     [&](const sim::Finding& finding) { return allows(finding); });
}

std::optional<sim::Site> Entry::other_line() const {
  if (finding == nullptr || finding->kind != sim::FindingKind::Race || !site || !finding->other) return {};
  const sim::Site& other = *finding->other;
  const bool is_same = other.source_line > 0
                           ? other.source_line == site->source_line && other.source_file == site->source_file
                           : other.ptx_line == site->ptx_line;
  return is_same ? std::nullopt : finding->other;
}

std::vector<Entry> entries_of(const Report& report) {
  std::vector<Entry> entries;
  for (const sim::Finding& finding : report.outcome.findings) {
    const std::string times =
        finding.site && finding.count > 1 ? formatted(" ({} times)", finding.count) : "";
    entries.push_back({name_of(finding.kind), finding.message + times, finding.object, finding.site, &finding,
                       report.allows(finding)});
  }
  // A kernel that is stuck has a finding that says why.
  if (!report.stopped.empty() && report.outcome.ending != sim::Ending::Stuck) {
    entries.push_back({kWrongResult, "the kernel stopped before it had finished: " + report.stopped});
    if (report.outcome.trap) entries.back().site = report.outcome.trap->site;
  }
  for (const Comparison& comparison : report.comparisons) {
    if (comparison.passed()) continue;
    entries.emplace_back(wrong_result(report, comparison)).allowed = report.allows_wrong_results();
  }
  return entries;
}

std::string results_verdict(const Report& report) {
  if (!report.stopped.empty()) return "FAILED: the kernel did not finish";
  if (report.spec.empty()) return "not checked, since there is no spec";
  std::int64_t elements = 0;
  std::size_t wrong = 0;
  for (const Comparison& comparison : report.comparisons) {
    elements += comparison.expected.size();
    wrong += comparison.mismatches.size();
  }
  if (wrong == 0 && !report.results_pass()) return "FAILED: the spec is NaN nearly everywhere";
  if (wrong == 0) return formatted("passed ({})", counted(elements, "element"));
  return formatted("{}: {} of {} wrong", report.results_pass() ? "allowed" : "FAILED", wrong,
                   counted(elements, "element"));
}

std::string accesses_verdict(const Report& report) {
  if (!report.accesses_checked) return "not checked on a GPU; --device sim checks them";
  if (!report.accesses_pass()) return "FAILED: " + count_findings(report, false);
  const std::string allowed = count_findings(report, true);
  return formatted("passed{}{}", allowed.empty() ? "" : ", with " + allowed,
                   report.stopped.empty() ? "" : ", as far as the kernel ran");
}

std::string describe_subject(const Report& report) {
  return formatted("{} of {}{}", report.kernel, report.file,
                   report.spec.empty() ? "" : ", against " + report.spec);
}

std::string describe_launch(const Report& report) {
  return formatted(
      "{}({}) on a grid of {}, in blocks of {}{}{}", report.kernel, join(report.arguments, ", "),
      describe(report.grid), describe(report.block),
      report.cluster ? " and clusters of " + describe(*report.cluster) : "",
      report.shared_bytes > 0 ? formatted(", with {} bytes of shared memory", report.shared_bytes) : "");
}

std::string describe(const sim::Site& site) {
  const std::string line = site.source_line > 0 ? formatted("{}:{}", site.source_file, site.source_line)
                                                : formatted("PTX line {}", site.ptx_line);
  return formatted("block {}, thread {}, at {}", describe(site.block), describe(site.thread), line);
}

std::string source_line(const Report& report, const sim::Site& site) {
  const auto entry =
      report.source_lines.find({site.source_file, site.source_line > 0 ? site.source_line : site.ptx_line});
  return entry == report.source_lines.end() ? "" : entry->second;
}

std::string describe(const std::vector<AccessRange>& ranges) {
  std::vector<AccessRange> valid;
  std::vector<AccessRange> invalid;
  for (const AccessRange& range : ranges) (range.invalid ? invalid : valid).push_back(range);
  std::vector<std::string> phrases;
  add_phrases(valid, "", phrases);
  add_phrases(invalid, " (INVALID)", phrases);
  return join(phrases, ", ");
}

ShownBlocks blocks_to_show(const Report& report, std::size_t most) {
  std::vector<BlockSummary> blocks = all_blocks(report.outcome);
  const auto is_faulty = [](const BlockSummary& block) { return block.faulty; };
  const std::size_t faulty = std::count_if(blocks.begin(), blocks.end(), is_faulty);
  const std::size_t sound = blocks.size() - faulty;
  // A few sound blocks stay, to compare the faulty ones with.
  const std::size_t faulty_kept = std::min(faulty, most - std::min(sound, most / 4));
  const std::size_t sound_kept = std::min(sound, most - faulty_kept);
  ShownBlocks shown;
  std::size_t seen[2] = {};
  for (BlockSummary& block : blocks) {
    const std::size_t rank = seen[block.faulty]++;
    const std::size_t kept = block.faulty ? faulty_kept : sound_kept;
    if (rank < (kept + 1) / 2 || rank >= (block.faulty ? faulty : sound) - kept / 2) {
      shown.blocks.push_back(std::move(block));
    } else {
      ++shown.omitted;
      shown.omitted_faulty += block.faulty;
    }
  }
  return shown;
}

std::string describe_omitted(const ShownBlocks& shown) {
  if (shown.omitted == 0) return "";
  return formatted("{}, {} of them with faults", counted(shown.omitted, "more block"),
                   shown.omitted_faulty == 0 ? "none" : formatted("{}", shown.omitted_faulty));
}

}  // namespace surefuse::check
