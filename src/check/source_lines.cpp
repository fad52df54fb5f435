#include "check/source_lines.h"

#include <algorithm>

#include "support/error.h"
#include "support/files.h"

namespace surefuse::check {
namespace {

/// A compiler makes the name of the source absolute. This puts back the one that the user gave.
void restore_source_name(const Source& source, sim::Outcome& outcome) {
  const std::string tail = source.name.substr(source.name.rfind('/') + 1);
  const auto restore = [&](sim::Site& site) {
    if (site.source_file.ends_with("/" + tail)) site.source_file = source.name;
  };
  for (sim::Finding& finding : outcome.findings) {
    if (finding.site) restore(*finding.site);
    if (finding.other) restore(*finding.other);
  }
  if (outcome.trap) restore(outcome.trap->site);
}

/// PTX can name any file, so only those that look like source are opened.
std::string text_of_source_file(const Source& source, const std::string& path) {
  if (source.language == Source::Language::Cuda && path == source.name) return source.text;
  constexpr std::string_view kExtensions[] = {".cu", ".cuh", ".h", ".hpp", ".py"};
  const bool is_source = std::any_of(std::begin(kExtensions), std::end(kExtensions),
                                     [&](std::string_view extension) { return path.ends_with(extension); });
  try {
    return is_source && is_file(path) ? read_text_file(path) : "";
  } catch (const Error&) {
    return "";  // the finding still has the line's number
  }
}

std::string line_of(std::string_view text, int number) {
  for (int line = 1; line < number && !text.empty(); ++line) {
    text.remove_prefix(std::min(text.find_first_of("\r\n"), text.size() - 1));
    text.remove_prefix(text.starts_with("\r\n") ? 2 : 1);
  }
  text = text.substr(0, text.find_first_of("\r\n"));
  return std::string(text.substr(std::min(text.find_first_not_of(" \t"), text.size())));
}

void quote(const Source& source, const std::optional<sim::Site>& site, Report& report) {
  if (!site) return;
  if (site->source_line > 0) {
    report.source_lines[{site->source_file, site->source_line}] =
        line_of(text_of_source_file(source, site->source_file), site->source_line);
  } else if (source.language == Source::Language::Ptx) {
    report.source_lines[{"", site->ptx_line}] = line_of(source.text, site->ptx_line);
  }
}

}  // namespace

void quote_source_lines(const Source& source, Report& report) {
  if (source.language == Source::Language::Cuda) restore_source_name(source, report.outcome);
  for (const Entry& entry : entries_of(report)) {
    quote(source, entry.site, report);
    quote(source, entry.other_line(), report);
  }
}

}  // namespace surefuse::check
