// The report as one page, with no script and no other file.
#include <algorithm>
#include <map>

#include "check/check.h"
#include "support/format.h"
#include "support/html.h"
#include "support/integers.h"

namespace surefuse::check {
namespace {

using sim::AccessRange;

constexpr std::size_t kShownBlocks = 128;
constexpr std::size_t kMostRectangles = 2000;  // in one layer of one picture
constexpr std::int64_t kWrappedRow = 32;
constexpr std::int64_t kLongestRow = 512;
constexpr std::int64_t kMostMarginRows = 32;
constexpr double kPictureSide = 288;  // pixels
constexpr double kLargestCell = 14;
constexpr double kSmallestRuledCell = 4;

constexpr std::string_view kStyle = R"(
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2330; background: #fff; max-width: 76rem;
       margin: 2rem auto; padding: 0 1.5rem; }
h1 { font-size: 1.4rem; margin-bottom: .2rem; } h2 { font-size: 1.1rem; margin-top: 2rem; }
h3 { font-size: .95rem; margin: 0 0 .5rem; }
code, pre { font: 13px ui-monospace, monospace; overflow-wrap: anywhere; }
pre { background: #f3f5f8; padding: .4rem .7rem; margin: .3rem 0; white-space: pre-wrap; }
li { margin-bottom: .6rem; }
.failed { color: #c01c28; } .passed { color: #1a7f37; } .quiet { color: #5b6575; }
.card { border: 1px solid #d5dae3; border-radius: 6px; padding: .7rem 1rem; margin: .7rem 0; }
.card.faulty { border-color: #c01c28; }
.pictures { display: flex; flex-wrap: wrap; gap: .8rem 1.8rem; }
figure { margin: 0; width: 292px; } figcaption { font-size: 13px; margin-bottom: .2rem; }
figure p { font-size: 12px; margin: .1rem 0; overflow-wrap: anywhere; }
svg { display: block; overflow: visible; }
.key { display: inline-block; width: .8em; height: .8em; margin: 0 .3em 0 1em; }
.tensor { fill: #e3e7ee; background: #e3e7ee; } .read { fill: #3d8bd9; background: #3d8bd9; }
.written { fill: #2fa66a; background: #2fa66a; } .invalid { fill: #e0242f; background: #e0242f; }
.race { fill: #ffb000; background: #ffb000; }
svg .race { stroke: #1c2330; stroke-width: 1.5; vector-effect: non-scaling-stroke; }
.both { background: #0b5a5a; } .pictures + p { margin: .6rem 0 0; }
svg .written { mix-blend-mode: multiply; }
svg .invalid { stroke: #e0242f; stroke-width: 1; vector-effect: non-scaling-stroke; }
.rules { stroke: #fff; stroke-width: 1; vector-effect: non-scaling-stroke; }
)";

/// A tensor as rows of cells. What lies before or after it continues the rows, as memory does.
class Picture {
 public:
  explicit Picture(const reference::HostTensor& tensor)
      : element_bytes_(size_of(tensor.dtype)),
        size_(tensor.size()),
        columns_(columns_for(tensor)),
        rows_(std::max<std::int64_t>(ceil_quotient(size_, columns_), 1)),
        end_row_(rows_) {
    add_cells("tensor", 0, size_);
  }

  void add_cells(std::string_view layer, std::int64_t begin, std::int64_t end) {
    begin = std::max(begin, -kMostMarginRows * columns_);
    end = std::min(end, (rows_ + kMostMarginRows) * columns_);
    // At most three rectangles: the rest of a row, whole rows, and the start of a row.
    while (begin < end) {
      const std::int64_t row = floor_quotient(begin, columns_);
      const std::int64_t column = begin - row * columns_;
      const std::int64_t width = std::min(end - begin, columns_ - column);
      const std::int64_t height = width == columns_ ? (end - begin) / columns_ : 1;
      layers_[layer].push_back(formatted("M{} {}h{}v{}h-{}z", column, row, width, height, width));
      first_row_ = std::min(first_row_, row);
      end_row_ = std::max(end_row_, row + height);
      begin += width * height;
    }
  }

  void add_bytes(std::string_view layer, const std::vector<AccessRange>& ranges) {
    for (const AccessRange& range : ranges) {
      add_cells(range.invalid ? "invalid" : layer, floor_quotient(range.begin, element_bytes_),
                ceil_quotient(range.end, element_bytes_));
    }
  }

  std::string svg() const {
    const std::int64_t rows = end_row_ - first_row_;
    const double cell_width = std::min(kLargestCell, kPictureSide / columns_);
    const double cell_height = std::min(std::max(cell_width, kSmallestRuledCell), kPictureSide / rows_);
    std::string text =
        formatted(R"(<svg width="{:.0f}" height="{:.0f}" viewBox="0 {} {} {}" preserveAspectRatio="none">)",
                  cell_width * columns_, cell_height * rows, first_row_, columns_, rows);
    for (const std::string_view layer : {"tensor", "read", "written", "invalid"}) text += path_of(layer);
    if (std::min(cell_width, cell_height) >= kSmallestRuledCell) text += rules();
    return text + path_of("race") + "</svg>";
  }

 private:
  static std::int64_t columns_for(const reference::HostTensor& tensor) {
    const std::int64_t last = tensor.shape.size() > 1 ? tensor.shape.back() : 0;
    if (last > 1 && last <= kLongestRow) return last;
    std::int64_t columns = kWrappedRow;
    while (columns * columns < tensor.size()) columns *= 2;
    return std::clamp<std::int64_t>(tensor.size(), 1, columns);
  }

  /// More rectangles than the picture has room to show are thinned out evenly.
  std::string path_of(std::string_view layer) const {
    const auto entry = layers_.find(layer);
    if (entry == layers_.end()) return "";
    const std::vector<std::string>& rectangles = entry->second;
    std::string outline;
    for (std::size_t i = 0; i < rectangles.size(); i += rectangles.size() / kMostRectangles + 1)
      outline += rectangles[i];
    return formatted(R"(<path class="{}" d="{}"/>)", layer, outline);
  }

  std::string rules() const {
    std::string lines;
    for (std::int64_t column = 1; column < columns_; ++column)
      lines += formatted("M{} {}V{}", column, first_row_, end_row_);
    for (std::int64_t row = first_row_ + 1; row < end_row_; ++row)
      lines += formatted("M0 {}H{}", row, columns_);
    return formatted(R"(<path class="rules" d="{}"/>)", lines);
  }

  std::int64_t element_bytes_;
  std::int64_t size_;
  std::int64_t columns_;
  std::int64_t rows_;
  std::int64_t first_row_ = 0;
  std::int64_t end_row_;
  std::map<std::string_view, std::vector<std::string>> layers_;
};

std::string figure(const std::string& name, const std::string& type, const Picture& picture,
                   const std::string& below) {
  return formatted("<figure><figcaption><b>{}</b> {}</figcaption>{}{}</figure>\n", escaped(name), type,
                   picture.svg(), below);
}

std::string legend(std::initializer_list<std::pair<std::string_view, std::string_view>> keys) {
  return join(keys, "", [](const auto& key) {
    return formatted(R"(<span class="key {}"></span>{})", key.first, key.second);
  });
}

std::string quoted_site(const Report& report, std::string_view lead, const std::optional<sim::Site>& site) {
  if (!site) return "";
  const std::string line = source_line(report, *site);
  return formatted(R"(<div class="quiet">{} {}</div>{})", lead, escaped(describe(*site)),
                   line.empty() ? "" : formatted("<pre>{}</pre>", escaped(line)));
}

std::string findings_section(const Report& report) {
  std::string items;
  for (const Entry& entry : entries_of(report)) {
    items += formatted(R"(<li><b class="{}">{}{}</b>: {})", entry.allowed ? "quiet" : "failed", entry.kind,
                       entry.allowed ? " (allowed)" : "", escaped(entry.message));
    items += quoted_site(report, "in", entry.site) + quoted_site(report, "and", entry.other_line());
    items += "</li>\n";
  }
  if (report.outcome.omitted_findings > 0)
    items += formatted("<li>and {} more</li>", report.outcome.omitted_findings);
  return items.empty() ? "" : formatted("<h2>Findings</h2>\n<ul>{}</ul>\n", items);
}

std::string outputs_section(const Report& report) {
  std::string figures;
  for (const Comparison& comparison : report.comparisons) {
    const Tensor& tensor = report.tensors[comparison.tensor];
    const std::vector<std::int64_t>& wrong = comparison.mismatches;
    Picture picture(tensor.values);
    for (std::size_t first = 0, end = 0; first < wrong.size(); first = end) {
      while (end < wrong.size() && wrong[end] - wrong[first] == end - first) ++end;
      picture.add_cells("invalid", wrong[first], wrong[end - 1] + 1);
    }
    figures += figure(tensor.name, reference::spell_type(tensor.values.dtype, tensor.values.shape), picture,
                      formatted("<p>{} wrong</p>", wrong.size()));
  }
  if (figures.empty()) return "";
  return formatted("<h2>Outputs</h2>\n<p>Each cell is an element.{}</p>\n<div class=\"pictures\">{}</div>\n",
                   legend({{"tensor", "right"}, {"invalid", "wrong"}}), figures);
}

/// One block's figures, and under them both lines of each race that they mark.
class BlockCard {
 public:
  BlockCard(const Report& report, const BlockSummary& block) : report_(report), block_(block) {
    for (const sim::BlockAccesses* accesses : block.accesses) {
      const Tensor& tensor = report.tensors[accesses->buffer];
      add_figure(tensor.name, reference::spell_type(tensor.values.dtype, tensor.values.shape),
                 Picture(tensor.values), *accesses);
    }
    for (const sim::BlockAccesses* accesses : block.shared_accesses) {
      const sim::SharedArray& array = report.outcome.shared_arrays[accesses->buffer];
      const auto words = ceil_quotient(static_cast<std::int64_t>(array.size), size_of(DType::I32));
      add_figure(array.name, formatted("{} bytes of shared memory", array.size),
                 Picture(reference::HostTensor::zeros(DType::I32, {words})), *accesses);
    }
  }

  std::string html() const {
    return formatted("<div class=\"card{}\"><h3>Block {}</h3><div class=\"pictures\">\n{}</div>{}</div>\n",
                     block_.faulty ? " faulty" : "", describe(block_.index), figures_, races_);
  }

 private:
  void add_figure(const std::string& name, const std::string& type, Picture picture,
                  const sim::BlockAccesses& accesses) {
    picture.add_bytes("read", accesses.reads);
    picture.add_bytes("written", accesses.writes);
    for (const sim::Finding& finding : report_.outcome.findings) {
      if (finding.kind != sim::FindingKind::Race || finding.object != name || !finding.site) continue;
      if (finding.site->block != block_.index && !(finding.other && finding.other->block == block_.index))
        continue;
      picture.add_bytes("race", {{finding.offset, finding.offset + static_cast<std::int64_t>(finding.size)}});
      races_ += formatted("<p><b>A race at byte {} of {}</b></p>{}{}\n", finding.offset, escaped(name),
                          quoted_site(report_, "between", finding.site),
                          quoted_site(report_, "and", finding.other));
    }
    std::string below;
    if (!accesses.reads.empty()) below += formatted("<p>read bytes {}</p>", describe(accesses.reads));
    if (!accesses.writes.empty()) below += formatted("<p>wrote bytes {}</p>", describe(accesses.writes));
    figures_ += figure(name, type, picture, below);
  }

  const Report& report_;
  const BlockSummary& block_;
  std::string figures_;
  std::string races_;
};

std::string blocks_section(const Report& report) {
  const ShownBlocks shown = blocks_to_show(report, kShownBlocks);
  if (shown.blocks.empty()) return "";
  std::string text = formatted(
      "<h2>Accesses of each block</h2>\n<p>Rows past a tensor's end are the memory after it. A cell of "
      "shared memory is 4 bytes.<br>{}</p>\n",
      legend({{"tensor", "untouched"},
              {"read", "read"},
              {"written", "written"},
              {"both", "both"},
              {"invalid", "invalid"},
              {"race", "the first place of a race"}}));
  for (const BlockSummary& block : shown.blocks) text += BlockCard(report, block).html();
  return shown.omitted > 0 ? formatted("{}<p>Not drawn: {}.</p>\n", text, describe_omitted(shown)) : text;
}

std::string summary_section(const Report& report) {
  const auto color = [](bool passed) { return passed ? "passed" : "failed"; };
  return formatted(
      "<h1>{}</h1>\n<p><code>{}</code></p>\n"
      "<p>Results: <b class=\"{}\">{}</b><br>Accesses: <b class=\"{}\">{}</b></p>\n{}",
      escaped(describe_subject(report)), escaped(describe_launch(report)),
      report.spec.empty() && report.results_pass() ? "quiet" : color(report.results_pass()),
      results_verdict(report), report.accesses_checked ? color(report.accesses_pass()) : "quiet",
      accesses_verdict(report), join(report.notes, "", [](const std::string& note) {
        return formatted("<p>Note: {}</p>\n", escaped(note));
      }));
}

}  // namespace

std::string to_html(const Report& report) {
  return formatted(
      "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
      "<meta name=\"viewport\" content=\"width=device-width\">\n<title>surefuse check: {}</title>\n"
      "<style>{}</style>\n</head>\n<body>\n{}{}{}{}</body>\n</html>\n",
      escaped(report.kernel), kStyle, summary_section(report), findings_section(report),
      outputs_section(report), blocks_section(report));
}

}  // namespace surefuse::check
