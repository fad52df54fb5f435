// `surefuse diff-code`
#include "cli/options.h"
#include "cli/report.h"
#include "diff/code_report.h"
#include "files/json.h"
#include "support/files.h"

namespace surefuse::cli {

Status diff_code(const Options& options, const Console& console) {
  const auto& [a, b] = options.folders;
  const diff::CodeComparison comparison = diff::compare_code(a, b);
  if (!options.html.empty()) {
    create_folders(folder_of(options.html));
    write_file(options.html, diff::html_report(comparison, a, b));
  }
  if (options.json) {
    files::Json report = empty_report();
    diff::add_to_json(report, comparison);
    console.out(files::indented(report));
  } else {
    console.out(diff::text_report(comparison));
  }
  return comparison.changes.empty() ? Status::Success : Status::Difference;
}

}  // namespace surefuse::cli
