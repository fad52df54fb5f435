// The report for programs.
#include <algorithm>

#include "check/check.h"
#include "files/json.h"
#include "files/verdict_json.h"

namespace surefuse::check {
namespace {

using files::Json;

constexpr std::size_t kListedMismatches = 16;

Json extents_json(Dim3 extents) { return {extents.x, extents.y, extents.z}; }

void add_site(Json& object, const sim::Site& site) {
  const bool has_line = site.source_line > 0;
  object["block"] = extents_json(site.block);
  object["thread"] = extents_json(site.thread);
  object["file"] = has_line ? Json(site.source_file) : Json();
  object["line"] = has_line ? Json(site.source_line) : Json();
  object["ptx_line"] = site.ptx_line;
}

Json output_json(const Tensor& tensor, const Comparison& comparison) {
  const std::span first(comparison.mismatches.data(),
                        std::min(comparison.mismatches.size(), kListedMismatches));
  const auto mismatch_json = [&](std::int64_t position) {
    return Json::object({{"index", reference::coordinates_of(position, tensor.values.shape)},
                         {"got", files::to_json(tensor.values.at(position))},
                         {"expected", files::to_json(comparison.expected.at(position))}});
  };
  return Json::object({{"name", tensor.name},
                       {"elements", tensor.values.size()},
                       {"mismatches", comparison.mismatches.size()},
                       {"rtol", comparison.tolerance.relative},
                       {"atol", comparison.tolerance.absolute},
                       {"first", files::json_list(first, mismatch_json)}});
}

}  // namespace

Json entry_json(const Entry& entry) {
  Json object = Json::object({{"kind", entry.kind}, {"message", entry.message}, {"allowed", entry.allowed}});
  if (!entry.argument.empty()) object["argument"] = entry.argument;
  if (entry.site) add_site(object, *entry.site);
  if (entry.finding == nullptr) return object;
  if (!entry.argument.empty()) {
    object["offset"] = entry.finding->offset;
    object["size"] = entry.finding->size;
  }
  object["count"] = entry.finding->count;
  if (entry.finding->other) {
    Json other = Json::object();
    add_site(other, *entry.finding->other);
    object["other"] = std::move(other);
  }
  return object;
}

void add_report(Json& object, const Report& report) {
  const auto verdict = [](bool passed) { return passed ? "passed" : "failed"; };
  object["file"] = report.file;
  object["kernel"] = report.kernel;
  object["device"] = report.device;
  object["grid"] = extents_json(report.grid);
  object["block"] = extents_json(report.block);
  if (report.cluster) object["cluster"] = extents_json(*report.cluster);
  object["shared_bytes"] = report.shared_bytes;
  object["arguments"] = report.arguments;
  object["input_kind"] = report.input_kind ? Json(name_of(*report.input_kind)) : Json();
  object["input_kinds"] = files::json_list(report.input_kinds, [](InputKind kind) { return name_of(kind); });
  object["seed"] = report.seed;
  object["passed"] = report.passed();
  const bool has_results = !report.spec.empty() || !report.stopped.empty();
  object["results"] = has_results ? verdict(report.results_pass()) : "not-checked";
  object["accesses"] = report.accesses_checked ? verdict(report.accesses_pass()) : "not-checked";
  object["findings"] = files::json_list(entries_of(report), entry_json);
  object["omitted_findings"] = report.outcome.omitted_findings;
  object["outputs"] = files::json_list(report.comparisons, [&](const Comparison& comparison) {
    return output_json(report.tensors[comparison.tensor], comparison);
  });
  object["printed"] = report.outcome.printed;
  object["notes"] = report.notes;
}

}  // namespace surefuse::check
