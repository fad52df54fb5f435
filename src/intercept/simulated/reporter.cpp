#include "intercept/simulated/reporter.h"

#include <algorithm>

#include "check/check.h"
#include "check/launch.h"
#include "check/source_lines.h"
#include "support/format.h"
#include "support/messages.h"

namespace surefuse::intercept {
namespace {

constexpr int kMostOfAKind = 32;

int line_of(const std::optional<sim::Site>& site) {
  return !site ? 0 : site->source_line > 0 ? site->source_line : -site->ptx_line;
}

}  // namespace

bool Reporter::is_worth_telling(const std::string& kernel, const sim::Finding& finding, bool is_allowed) {
  int& told = told_[{finding.kind, is_allowed}];
  if (told == kMostOfAKind) {
    note_once(formatted("only {} findings of the kind {} are listed", kMostOfAKind, name_of(finding.kind)));
    return false;
  }
  const bool is_new = seen_
                          .emplace(finding.site ? kernel : finding.message, finding.kind,
                                   line_of(finding.site), line_of(finding.other))
                          .second;
  told += is_new;
  return is_new;
}

void Reporter::report(const std::string& subject, const std::string& kernel, const std::string& ptx,
                      sim::Outcome outcome) {
  check::Report report{.waivers = waivers_};
  std::erase_if(outcome.findings, [&](const sim::Finding& finding) {
    return !is_worth_telling(kernel, finding, report.allows(finding));
  });
  if (outcome.findings.empty() && !outcome.trap) return;
  if (outcome.trap) report.stopped = outcome.trap->message;
  report.outcome = std::move(outcome);
  check::quote_source_lines({"", ptx, check::Source::Language::Ptx}, report);

  Told told{check::list_findings(report)};
  bool lacks_lines = false;
  for (const check::Entry& entry : check::entries_of(report)) {
    told.findings.push_back(check::entry_json(entry));
    if (!kernel.empty()) told.findings.back()["kernel"] = check::plain_name(kernel);
    lacks_lines = lacks_lines || line_of(entry.site) < 0;
  }
  listener_(subject, told);
  if (lacks_lines) note_once("build with -lineinfo to get the lines of the source");
}

void Reporter::report(sim::Finding finding) { report("", "", "", {.findings = {std::move(finding)}}); }

}  // namespace surefuse::intercept
