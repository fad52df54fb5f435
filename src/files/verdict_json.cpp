#include "files/verdict_json.h"

#include "files/json.h"

namespace surefuse::files {
namespace {

Json mismatch_json(const reference::Mismatch& mismatch) {
  return Json::object({{"index", mismatch.index},
                       {"got", to_json(mismatch.got)},
                       {"expected", to_json(mismatch.expected)},
                       {"allowed_error", mismatch.allowed_error}});
}

Json output_json(const reference::OutputVerdict& output) {
  return Json::object({{"name", output.name},
                       {"passed", output.passed()},
                       {"elements", output.elements},
                       {"mismatches", output.mismatches},
                       {"unbounded", output.unbounded},
                       {"first", json_list(output.first, mismatch_json)},
                       {"worst", json_list(output.worst, mismatch_json)}});
}

}  // namespace

Json to_json(graph::Literal value) {
  if (graph::is_float(value.dtype)) return value.real();
  if (value.dtype == DType::Bool && value.bits <= 1) return value.bits == 1;
  return value.integer();
}

Json to_json(const reference::Verdict& verdict) {
  return Json::object({{"passed", verdict.passed()}, {"outputs", json_list(verdict.outputs, output_json)}});
}

}  // namespace surefuse::files
