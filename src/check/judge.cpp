#include "check/judge.h"

#include <algorithm>
#include <cmath>

#include "check/rounding.h"

namespace surefuse::check {
namespace {

using reference::HostTensor;

constexpr double kLeastShareOfNumbers = 0.1;

/// Where the spec says nothing that a kernel can be held to. On small inputs a kernel must match even a NaN,
/// but on others the spec itself may have overflowed, and a NaN then casts doubt on its whole row.
std::vector<bool> find_blanks(const HostTensor& expected, InputKind kind) {
  std::vector<bool> blanks(expected.size());
  if (!graph::is_float(expected.dtype)) return blanks;
  const bool is_small = kind == InputKind::Small;
  const std::int64_t length = !is_small && expected.shape.size() > 1 ? expected.shape.back() : 1;
  for (std::int64_t i = 0; i < std::ssize(blanks); ++i) {
    if (blanks[i]) continue;
    const double value = expected.at(i).real();
    if (std::isnan(value)) std::fill_n(blanks.begin() + i / length * length, length, true);
    if (std::isinf(value) && !is_small) blanks[i] = true;
  }
  return blanks;
}

}  // namespace

Judge::Judge(const Request& request, const Spec& spec, bool kernel_uses_tf32)
    : request_(request),
      spec_(spec),
      uses_tf32_(kernel_uses_tf32),
      small_{InputKind::Small, inputs_of_kind(spec, InputKind::Small)},
      has_evidence_(spec.outputs.size()) {
  if (spec.evaluate) small_.expected = spec.evaluate(small_.inputs);
  for (const HostTensor& expected : small_.expected) {
    small_tolerances_.push_back(
        tolerance_for(expected, request.relative_tolerance, request.absolute_tolerance));
    small_sizes_.push_back(typical_size(expected));
  }
}

std::optional<Trial> Judge::prepare(InputKind kind) const {
  if (kind == InputKind::Small) return small_;
  Trial trial{kind, inputs_of_kind(spec_, kind)};
  if (trial.inputs == small_.inputs) return std::nullopt;
  if (spec_.evaluate) trial.expected = spec_.evaluate(trial.inputs);
  return trial;
}

/// Other kinds keep the error that a typical element may have on small inputs. Scaled to their own size, it
/// would hide what is wrong with the lesser elements of a wide output.
Tolerance Judge::tolerance_of(const Trial& trial, std::size_t output) const {
  Tolerance tolerance = small_tolerances_[output];
  if (trial.kind == InputKind::Small) return tolerance;
  const double usual_size = small_sizes_[output];
  if (usual_size == 0)
    return tolerance_for(trial.expected[output], request_.relative_tolerance, request_.absolute_tolerance);
  if (request_.absolute_tolerance)
    tolerance.absolute *= std::max(typical_size(trial.expected[output]) / usual_size, 1.0);
  tolerance.absolute += tolerance.relative * usual_size;
  return tolerance;
}

/// On small inputs, the tolerance of a narrow dtype has room for its roundings already.
std::vector<double> Judge::input_errors(InputKind kind) const {
  double error = uses_tf32_ ? kTf32Error : kF32Error;
  const auto coarser = [&](const Operand& operand) {
    const DType dtype = operand.values.dtype;
    return kind != InputKind::Small && graph::is_float(dtype) ? std::max(error, epsilon_of(dtype)) : error;
  };
  error = std::max(error, request_.relative_tolerance.value_or(0) / 4);
  for (const Operand& output : spec_.outputs) error = coarser(output);
  std::vector<double> errors(spec_.inputs.size());
  std::transform(spec_.inputs.begin(), spec_.inputs.end(), errors.begin(), coarser);
  return errors;
}

void Judge::compare(const Trial& trial, Report& report) {
  const bool is_small = trial.kind == InputKind::Small;
  for (std::size_t i = 0; i < trial.expected.size(); ++i) {
    Comparison comparison{spec_.inputs.size() + i, trial.expected[i], tolerance_of(trial, i)};
    comparison.mismatches =
        find_mismatches(report.tensors[comparison.tensor].values, comparison.expected, comparison.tolerance);
    if (!has_evidence_[i] || !comparison.mismatches.empty()) {
      const std::vector<bool> blanks = find_blanks(comparison.expected, trial.kind);
      if (!is_small)
        std::erase_if(comparison.mismatches, [&](std::int64_t position) { return blanks[position]; });
      if (spec_.outputs[i].is_constant ||
          std::count(blanks.begin(), blanks.end(), false) >= kLeastShareOfNumbers * blanks.size())
        has_evidence_[i] = true;
    }
    report.comparisons.push_back(std::move(comparison));
  }
  const std::vector<sim::Finding>& findings = report.outcome.findings;
  const auto is_unwritten = [](const sim::Finding& each) {
    return each.kind == sim::FindingKind::UnwrittenOutput;
  };
  if (!report.accesses_pass() && std::any_of(findings.begin(), findings.end(), is_unwritten)) return;
  // A tolerance that the user gave for these inputs holds as it is.
  if (!is_small || !(request_.relative_tolerance || request_.absolute_tolerance))
    excuse_rounding(spec_, trial.inputs, input_errors(trial.kind), report);
}

bool Judge::lacks_evidence() const {
  return std::find(has_evidence_.begin(), has_evidence_.end(), false) != has_evidence_.end();
}

void Judge::mark_lack_of_evidence(Report& report) const {
  for (std::size_t i = 0; i < report.comparisons.size(); ++i)
    report.comparisons[i].proves_nothing = !has_evidence_[i];
}

}  // namespace surefuse::check
