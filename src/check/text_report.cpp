// The report for a terminal. It ends with the findings and the verdicts, which stay in view.
#include <algorithm>

#include "check/check.h"
#include "reference/reference.h"
#include "support/format.h"

namespace surefuse::check {
namespace {

using reference::HostTensor;

constexpr std::int64_t kShownInputValues = 8;
constexpr std::size_t kShownRows = 16;
constexpr std::int64_t kRowsAroundAMismatch = 2;
constexpr std::int64_t kRowsOfARun = 3;
constexpr std::size_t kShownBlocks = 16;

std::string type_of(const HostTensor& tensor) { return reference::spell_type(tensor.dtype, tensor.shape); }

std::string input_line(const Tensor& tensor) {
  const HostTensor& values = tensor.values;
  std::vector<std::string> shown;
  for (std::int64_t i = 0; i < std::min(values.size(), kShownInputValues); ++i)
    shown.push_back(reference::to_string(values.at(i)));
  if (values.size() > kShownInputValues) shown.emplace_back("...");
  return formatted("  {}: {} = {}\n", tensor.name, type_of(values), join(shown, ", "));
}

/// A short output in full. Of a long one, where its first runs of mismatches begin, and the last mismatch.
std::vector<std::int64_t> positions_to_show(const Comparison& comparison) {
  const std::vector<std::int64_t>& wrong = comparison.mismatches;
  const std::int64_t size = comparison.expected.size();
  std::vector<std::int64_t> positions;
  const auto add = [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = std::max(begin, positions.empty() ? 0 : positions.back() + 1);
         i < std::min(end, size); ++i)
      positions.push_back(i);
  };
  if (size <= kShownRows) add(0, size);
  if (wrong.empty()) add(0, kShownInputValues);
  for (std::size_t i = 0; i < wrong.size() && positions.size() < kShownRows; ++i) {
    if (i == 0 || wrong[i] != wrong[i - 1] + 1) add(wrong[i] - kRowsAroundAMismatch, wrong[i] + kRowsOfARun);
  }
  if (!wrong.empty()) add(wrong.back(), wrong.back() + kRowsAroundAMismatch);
  return positions;
}

std::string comparison_table(const Tensor& tensor, const Comparison& comparison) {
  const std::vector<std::int64_t>& wrong = comparison.mismatches;
  std::string text =
      formatted("  {}: {}, {} wrong (rtol {:.3g}, atol {:.3g})\n", tensor.name, type_of(tensor.values),
                wrong.size(), comparison.tolerance.relative, comparison.tolerance.absolute);
  const auto add_row = [&](std::string_view index, std::string_view yours, std::string_view spec,
                           bool marked) {
    text += formatted("    {:<16} {:>15} {:>15}{}\n", index, yours, spec, marked ? "  <- wrong" : "");
  };
  add_row("index", "yours", "spec", false);
  std::int64_t next = 0;
  for (const std::int64_t position : positions_to_show(comparison)) {
    if (position != next) text += "    ...\n";
    add_row(formatted("[{}]", join(reference::coordinates_of(position, tensor.values.shape), ", ")),
            reference::to_string(tensor.values.at(position)),
            reference::to_string(comparison.expected.at(position)),
            std::binary_search(wrong.begin(), wrong.end(), position));
    next = position + 1;
  }
  return next < tensor.values.size() ? text + "    ...\n" : text;
}

std::string access_lines(const Report& report) {
  const ShownBlocks shown = blocks_to_show(report, kShownBlocks);
  if (shown.blocks.empty()) return "  none\n";
  std::string text;
  for (const BlockSummary& block : shown.blocks) {
    text += formatted("  block {}\n", describe(block.index));
    for (const sim::BlockAccesses* accesses : block.accesses) {
      const std::string& name = report.tensors[accesses->buffer].name;
      if (!accesses->reads.empty()) text += formatted("    read {}: {}\n", name, describe(accesses->reads));
      if (!accesses->writes.empty())
        text += formatted("    wrote {}: {}\n", name, describe(accesses->writes));
    }
  }
  return shown.omitted > 0 ? formatted("{}  and {}\n", text, describe_omitted(shown)) : text;
}

std::string log_of(const Report& report) {
  std::string inputs;
  for (const Tensor& tensor : report.tensors) {
    if (tensor.role == sim::Role::Input) inputs += input_line(tensor);
  }
  std::string text =
      formatted("\nLaunch\n  {}\n{}", describe_launch(report), inputs.empty() ? "" : "\nInputs\n" + inputs);
  if (!report.comparisons.empty()) text += "\nOutputs\n";
  for (const Comparison& comparison : report.comparisons)
    text += comparison_table(report.tensors[comparison.tensor], comparison);
  if (report.accesses_checked) text += "\nByte offsets touched\n" + access_lines(report);
  return text + "\n";
}

std::string site_lines(const Report& report, std::string_view lead, const std::optional<sim::Site>& site) {
  if (!site) return "";
  const std::string line = source_line(report, *site);
  return formatted("    {} {}\n{}", lead, describe(*site), line.empty() ? "" : formatted("    | {}\n", line));
}

}  // namespace

std::string list_findings(const Report& report) {
  std::string text;
  for (const Entry& entry : entries_of(report)) {
    text += formatted("  {}{}: {}\n", entry.kind, entry.allowed ? " (allowed)" : "", entry.message);
    text += site_lines(report, "in", entry.site) + site_lines(report, "and", entry.other_line());
  }
  if (report.outcome.omitted_findings > 0)
    text += formatted("  and {} more\n", report.outcome.omitted_findings);
  return text;
}

std::string to_text(const Report& report, bool log) {
  std::string text = formatted("{}, on {}\n", describe_subject(report), report.device);
  if (log || !report.passed()) text += log_of(report);
  const std::string& printed = report.outcome.printed;
  if (!printed.empty())
    text += formatted("Printed by the kernel\n{}{}\n", printed, printed.ends_with('\n') ? "" : "\n");
  if (const std::string findings = list_findings(report); !findings.empty())
    text += formatted("Findings\n{}\n", findings);
  for (const std::string& note : report.notes) text += formatted("note: {}\n", note);
  return text + formatted("results:  {}\naccesses: {}\n", results_verdict(report), accesses_verdict(report));
}

}  // namespace surefuse::check
