#include "diff/code_report.h"

#include <array>

#include "diff/lines.h"
#include "files/json.h"
#include "support/format.h"
#include "support/html.h"

namespace surefuse::diff {
namespace {

using files::Json;
using Kind = KernelChange::Kind;

constexpr std::array kKinds{Kind::Changed, Kind::Renamed, Kind::Added, Kind::Removed};

constexpr std::string_view kStyle = R"(
:root { color-scheme: light dark; --line: #8885; }
body { font: 15px/1.5 system-ui, sans-serif; margin: 2em auto; max-width: 72em; padding: 0 1em; }
h1 { font-size: 1.3em; overflow-wrap: anywhere; }
details { border: 1px solid var(--line); border-radius: 6px; margin: 1em 0; }
summary { background: #8882; cursor: pointer; overflow-wrap: anywhere; padding: .4em .8em; }
details p { margin: .4em .8em; }
pre { border-top: 1px solid var(--line); font-size: 13px; margin: 0; overflow-x: auto; }
pre code { display: inline-block; min-width: 100%; }
pre span, ins, del { display: block; padding: 0 .8em; text-decoration: none; }
ins { background: #2da44e33; }
del { background: #e5534b33; }
.hunk { background: #388bfd22; }
)";

std::string_view name_of(Kind kind) {
  constexpr std::array<std::string_view, 4> kNames{"changed", "renamed", "added", "removed"};
  return kNames[static_cast<int>(kind)];
}

std::string files_of(const KernelChange& change) {
  if (change.kind == Kind::Renamed) return formatted("{} -> {}", change.file_a, change.file_b);
  return change.kind == Kind::Added ? change.file_b : change.file_a;
}

std::vector<std::string> remarks_on(const KernelChange& change) {
  std::vector<std::string> remarks;
  remarks.reserve(change.resources.size() + 1);
  for (const auto& [name, a, b] : change.resources) remarks.push_back(formatted("{}: {} -> {}", name, a, b));
  if (!change.used_by.empty()) remarks.push_back("used by: " + join(change.used_by, ", "));
  return remarks;
}

std::string totals(const CodeComparison& comparison) {
  return formatted("{}, {} unchanged",
                   join(kKinds, ", ",
                        [&](Kind kind) { return formatted("{} {}", comparison.count(kind), name_of(kind)); }),
                   comparison.unchanged);
}

std::string html_diff(const std::string& diff) {
  std::string html;
  bool in_hunks = !diff.starts_with("---");
  for (const std::string_view line : split_lines(diff)) {
    in_hunks |= line.starts_with("@@");
    if (!in_hunks) continue;
    const char* tag = line.starts_with('+') ? "ins" : line.starts_with('-') ? "del" : "span";
    html +=
        formatted("<{0}{1}>{2}</{0}>", tag, line.starts_with("@@") ? " class=\"hunk\"" : "", escaped(line));
  }
  return html.empty() ? "" : formatted("<pre><code>{}</code></pre>", html);
}

}  // namespace

std::string text_report(const CodeComparison& comparison) {
  std::string text;
  for (const KernelChange& change : comparison.changes) {
    text += formatted("{} {}\n", name_of(change.kind), files_of(change));
    for (const std::string& remark : remarks_on(change)) text += formatted("  {}\n", remark);
    text += change.diff + "\n";
  }
  return text + totals(comparison) + "\n";
}

void add_to_json(Json& object, const CodeComparison& comparison) {
  object["kernels"] = files::json_list(comparison.changes, [](const KernelChange& change) {
    Json resources = Json::object();
    for (const auto& [name, a, b] : change.resources) {
      resources[name] = std::array{files::parse_json(a), files::parse_json(b)};
    }
    return Json::object({{"change", name_of(change.kind)},
                         {"a", change.file_a.empty() ? Json() : Json(change.file_a)},
                         {"b", change.file_b.empty() ? Json() : Json(change.file_b)},
                         {"resources", resources},
                         {"used_by", change.used_by},
                         {"diff", change.diff}});
  });
  Json counts = Json::object();
  for (const Kind kind : kKinds) counts[name_of(kind)] = comparison.count(kind);
  counts["unchanged"] = comparison.unchanged;
  object["totals"] = counts;
}

std::string html_report(const CodeComparison& comparison, const std::string& a, const std::string& b) {
  std::string body;
  for (const KernelChange& change : comparison.changes) {
    const bool has_both_sides = change.kind == Kind::Changed || change.kind == Kind::Renamed;
    body += formatted(
        "<details{}><summary><b>{}</b> {}</summary>{}{}</details>\n", has_both_sides ? " open" : "",
        name_of(change.kind), escaped(files_of(change)),
        join(remarks_on(change), "", [](const std::string& x) { return "<p>" + escaped(x) + "</p>"; }),
        html_diff(change.diff));
  }
  return formatted(
      "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
      "<meta name=\"viewport\" content=\"width=device-width\">\n<title>{0}</title>\n<style>{1}</style>\n"
      "<h1>{0}</h1>\n<p>{2}</p>\n{3}</html>\n",
      escaped(formatted("Generated code: {} against {}", a, b)), kStyle, totals(comparison), body);
}

}  // namespace surefuse::diff
