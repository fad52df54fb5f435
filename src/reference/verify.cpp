#include <algorithm>
#include <cmath>

#include "reference/operations.h"
#include "reference/reference.h"
#include "support/format.h"
#include "support/layout.h"
#include "support/numbers.h"

namespace surefuse::reference {
namespace {

/// A NaN is infinitely far from every number.
double distance(const Coding& coding, Key a, Key b) {
  if (a == b) return 0;
  if (coding.is_nan(a) || coding.is_nan(b)) return HUGE_VAL;
  if (graph::is_float(coding.dtype())) return std::fabs(coding.real(a) - coding.real(b));
  return static_cast<double>(Cell{0, std::min(a, b), std::max(a, b)}.width());
}

double allowed_error(const Coding& coding, const Cell& cell, Key got) {
  if (!cell.has_number() || coding.is_nan(cell.ideal)) return 0;
  return distance(coding, cell.ideal, got < cell.ideal ? cell.low : cell.high);
}

OutputVerdict judge(const std::string& name, const Cells& cells, const HostTensor& output, int listed) {
  const Coding& coding = cells.coding();
  MismatchCollector collector(name, output.shape, listed);
  std::int64_t unbounded = 0;
  for (std::int64_t position = 0; position < cells.size(); ++position) {
    const Cell cell = cells.at(position);
    const Key got = coding.load(output.bytes.data(), position);
    unbounded +=
        cell.low == coding.lowest() && cell.high == coding.highest() && cell.width() > 1 && !cell.ends_only;
    if (coding.allows(cell, got)) continue;
    const double allowed = allowed_error(coding, cell, got);
    collector.add(position, coding.literal(got), coding.literal(cell.ideal), allowed,
                  distance(coding, got, cell.ideal) - allowed);
  }
  OutputVerdict verdict = collector.verdict();
  verdict.unbounded = unbounded;
  return verdict;
}

std::string spell_mismatches(const char* title, const std::string& name, const std::vector<Mismatch>& list) {
  std::string text = formatted("  {}:\n", title);
  for (const Mismatch& mismatch : list) {
    text += formatted("    {}[{}] is {}, expected {}", name, join(mismatch.index, ", "),
                      to_string(mismatch.got), to_string(mismatch.expected));
    text += mismatch.allowed_error == 0 ? "\n" : formatted(" within {:.3g}\n", mismatch.allowed_error);
  }
  return text;
}

}  // namespace

MismatchCollector::MismatchCollector(std::string name, Extents shape, int listed)
    : shape_(std::move(shape)), listed_(listed) {
  verdict_.name = std::move(name);
  verdict_.elements = element_count(shape_);
}

void MismatchCollector::add(std::int64_t position, graph::Literal got, graph::Literal expected,
                            double allowed_error, double excess) {
  ++verdict_.mismatches;
  const std::size_t rank =
      std::upper_bound(excesses_.begin(), excesses_.end(), excess, std::greater()) - excesses_.begin();
  if (rank >= listed_) return;  // and so the first ones are all listed too
  const Mismatch mismatch{coordinates_of(position, shape_), got, expected, allowed_error};
  if (verdict_.first.size() < listed_) verdict_.first.push_back(mismatch);
  verdict_.worst.insert(verdict_.worst.begin() + rank, mismatch);
  excesses_.insert(excesses_.begin() + rank, excess);
  if (excesses_.size() > listed_) {
    verdict_.worst.pop_back();
    excesses_.pop_back();
  }
}

bool Verdict::passed() const {
  return std::all_of(outputs.begin(), outputs.end(),
                     [](const OutputVerdict& output) { return output.passed(); });
}

Verdict verify(const graph::Program& program, std::span<const std::int64_t> symbols,
               std::span<const HostTensor> inputs, std::span<const HostTensor> outputs,
               const VerifyOptions& options) {
  check_tensors(program, symbols, program.outputs, outputs);
  const std::vector<Cells> cells =
      evaluate_cells(program, symbols, inputs, find_latitude(program, options.math, options.reduction_depths),
                     Wanted::Bounds);
  Verdict verdict;
  for (std::size_t i = 0; i < cells.size(); ++i) {
    verdict.outputs.push_back(judge(program.outputs[i].name, cells[i], outputs[i], options.listed));
  }
  return verdict;
}

std::string to_string(const Verdict& verdict) {
  std::string text;
  for (const OutputVerdict& output : verdict.outputs) {
    if (output.passed()) {
      text += formatted("{}: matches the reference ({})", output.name, counted(output.elements, "element"));
      text += output.unbounded == 0
                  ? "\n"
                  : formatted(", but {} are too ill-conditioned to judge\n", output.unbounded);
      continue;
    }
    text += formatted("{}: differs from the reference in {} of {}\n", output.name, output.mismatches,
                      counted(output.elements, "element"));
    text += spell_mismatches("first", output.name, output.first);
    if (output.mismatches > output.first.size()) text += spell_mismatches("worst", output.name, output.worst);
  }
  return text;
}

std::string to_string(graph::Literal value) {
  if (value.dtype == DType::Bool && value.bits <= 1) return value.bits == 1 ? "true" : "false";
  if (!graph::is_float(value.dtype)) return formatted("{}", value.integer());
  const double real = value.real();
  if (std::isnan(real)) return "nan";
  if (value.dtype == DType::F64) return formatted("{}", real);
  if (graph::is_narrow_float(value.dtype)) {
    for (int digits = std::fabs(real) >= 1 ? 5 : 3; digits < 6; ++digits) {
      std::string text = formatted("{:.{}g}", real, digits);
      if (graph::Literal::of_real(value.dtype, parse_number<double>(text).value_or(0)) == value) return text;
    }
  }
  return formatted("{}", static_cast<float>(real));
}

}  // namespace surefuse::reference
