// `surefuse diff-dumps`
#include <array>

#include "cli/options.h"
#include "cli/progress.h"
#include "cli/report.h"
#include "diff/dumps.h"
#include "files/json.h"
#include "support/format.h"

namespace surefuse::cli {
namespace {

using diff::Divergence;
using diff::DumpComparison;
using diff::FilePair;
using files::Json;
using State = FilePair::State;

constexpr std::array<std::string_view, 4> kStates{"ok", "differs", "missing_in_a", "missing_in_b"};

std::string pair_line(const FilePair& pair) {
  std::string name = pair.file_a.empty() ? pair.file_b : pair.file_a;
  if (!pair.file_b.empty() && pair.file_b != name) name += " | " + pair.file_b;
  if (!pair.argument.empty()) name += formatted(" ({})", pair.argument);
  std::string outcome = diff::describe(pair.difference);
  if (pair.state == State::MissingInA) outcome = "missing in A";
  if (pair.state == State::MissingInB) outcome = "missing in B";
  if (!pair.damage.empty())
    outcome = formatted("{}; {}", pair.difference.is_equal() ? "differs" : outcome, pair.damage);
  return formatted("{}: {}\n", name, outcome);
}

std::string describe(const Divergence& at) {
  const std::string in_b = at.launch_a == at.launch_b ? "" : formatted(" ({} in B)", at.launch_b);
  const std::string process = at.process_a.empty() ? "" : " of " + at.process_a;
  return formatted("launch {}{}{}, kernel {}, argument {} {}", at.launch_a, in_b, process, at.kernel,
                   at.argument, at.detail);
}

std::string text_report(const DumpComparison& comparison, bool quiet) {
  std::string text;
  for (const FilePair& pair : comparison.pairs) {
    if (!quiet || pair.state != State::Ok) text += pair_line(pair);
  }
  if (comparison.misalignment) {
    text += formatted("the runs are not aligned: their inputs differ before any result does, at {}\n",
                      describe(*comparison.misalignment));
  }
  if (comparison.first_fault) {
    text += formatted("first to go wrong on equal inputs: {}\n", describe(*comparison.first_fault));
  }
  return text + formatted("{} ok, {} differing, {} missing in A, {} missing in B\n",
                          comparison.count(State::Ok), comparison.count(State::Differs),
                          comparison.count(State::MissingInA), comparison.count(State::MissingInB));
}

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json to_json(const std::optional<Divergence>& at) {
  if (!at) return {};
  Json json = Json::object({{"kernel", at->kernel},
                            {"launch_a", at->launch_a},
                            {"launch_b", at->launch_b},
                            {"argument", at->argument},
                            {"detail", at->detail}});
  if (!at->process_a.empty() || !at->process_b.empty()) {
    json["process_a"] = at->process_a;
    json["process_b"] = at->process_b;
  }
  if (at->difference) diff::add_to_json(json, *at->difference);
  return json;
}

Json json_report(const DumpComparison& comparison, bool quiet) {
  Json pairs = Json::array();
  for (const FilePair& pair : comparison.pairs) {
    if (quiet && pair.state == State::Ok) continue;
    Json json = Json::object({{"state", kStates[static_cast<int>(pair.state)]},
                              {"a", or_null(pair.file_a)},
                              {"b", or_null(pair.file_b)},
                              {"kernel", pair.kernel},
                              {"argument", or_null(pair.argument)}});
    if (pair.state == State::Differs) diff::add_to_json(json, pair.difference);
    if (!pair.damage.empty()) json["damage"] = pair.damage;
    pairs.push_back(std::move(json));
  }
  Json totals = Json::object();
  for (std::size_t state = 0; state < kStates.size(); ++state) {
    totals[kStates[state]] = comparison.count(static_cast<State>(state));
  }
  Json report = empty_report();
  report["pairs"] = std::move(pairs);
  report["not_aligned"] = to_json(comparison.misalignment);
  report["first_fault"] = to_json(comparison.first_fault);
  report["totals"] = totals;
  return report;
}

}  // namespace

Status diff_dumps(const Options& options, const Console& console) {
  Progress progress(console);
  const DumpComparison comparison = diff::compare_dumps(
      options.folders[0], options.folders[1], options.kernel, [&](std::size_t done, std::size_t all) {
        progress.show_when_slow(formatted("comparing pair {} of {}", done + 1, all));
      });
  progress.clear();
  console.out(options.json ? files::indented(json_report(comparison, options.quiet))
                           : text_report(comparison, options.quiet));
  return comparison.is_equal() ? Status::Success : Status::Difference;
}

}  // namespace surefuse::cli
