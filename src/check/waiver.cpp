#include "check/waiver.h"

#include <algorithm>

#include "support/error.h"
#include "support/numbers.h"
#include "support/suggest.h"

namespace surefuse::check {

bool Waiver::covers(const sim::Finding& finding) const {
  const auto is_here = [&](const std::optional<sim::Site>& site) {
    if (!site) return false;
    if (site->source_line == 0) return site->ptx_line == line && file.ends_with(".ptx");
    // Either path may be relative.
    const auto ends_with = [](const std::string& path, const std::string& tail) {
      return ("/" + path).ends_with("/" + tail);
    };
    return site->source_line == line &&
           (ends_with(site->source_file, file) || ends_with(file, site->source_file));
  };
  return kind == name_of(finding.kind) && (file.empty() || is_here(finding.site) || is_here(finding.other));
}

Waiver parse_waiver(const std::string& text) {
  std::vector<std::string> kinds{std::string(kWrongResult)};
  for (int kind = 0; kind <= static_cast<int>(sim::FindingKind::InvalidCall); ++kind)
    kinds.emplace_back(name_of(static_cast<sim::FindingKind>(kind)));
  const std::size_t at = text.find('@');
  Waiver waiver{text.substr(0, at)};
  if (std::find(kinds.begin(), kinds.end(), waiver.kind) == kinds.end()) {
    fail("'{}' is no kind of finding{}\nThe kinds are {}.", waiver.kind, suggestion(waiver.kind, kinds),
         join(kinds, ", "));
  }
  if (at == std::string::npos) return waiver;
  const std::size_t colon = text.rfind(':');
  waiver.line = parse_number<int>(text.substr(colon + 1)).value_or(0);
  if (waiver.line < 1 || colon <= at + 1)
    fail("'{}' must be KIND or KIND@FILE:LINE, as in race@sum.cu:10", text);
  if (waiver.kind == kWrongResult) fail("'{}' cannot be allowed, since a wrong result has no line", text);
  waiver.file = text.substr(at + 1, colon - at - 1);
  return waiver;
}

}  // namespace surefuse::check
