// The oracle: evaluates a program one primitive at a time, and knows which results a correct kernel may give.
// It shares no code with generated kernels.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "graph/program.h"
#include "plan/math.h"
#include "reference/host_tensor.h"

namespace surefuse::reference {

/// The outputs when every primitive, a whole reduction included, is computed in higher precision and rounded
/// once to its dtype. Throws an `Error` if an index is out of range.
std::vector<HostTensor> evaluate(const graph::Program& program, std::span<const std::int64_t> symbols,
                                 std::span<const HostTensor> inputs);

/// One poisoned tensor for each of `Program::outputs`.
std::vector<HostTensor> poisoned_outputs(const graph::Program& program,
                                         std::span<const std::int64_t> symbols);

struct VerifyOptions {
  plan::MathOptions math;
  /// `LoweredProgram::reduction_depths`. Without an entry, a depth that any automatic schedule meets.
  std::vector<std::int64_t> reduction_depths;
  int listed = 5;  // how many mismatches to keep in each list
};

struct Mismatch {
  Extents index;
  graph::Literal got;
  graph::Literal expected;
  double allowed_error = 0;  // from `expected`, on the side where `got` lies
};

struct OutputVerdict {
  std::string name;
  std::int64_t elements = 0;
  std::int64_t mismatches = 0;
  std::int64_t unbounded = 0;   // elements so ill-conditioned that any number would have passed
  std::vector<Mismatch> first;  // in row-major order
  std::vector<Mismatch> worst;  // furthest past the allowed error first

  bool passed() const { return mismatches == 0; }
};

/// Builds an `OutputVerdict` from its mismatches, given in row-major order.
class MismatchCollector {
 public:
  MismatchCollector(std::string name, Extents shape, int listed);

  /// `excess` ranks it among the worst.
  void add(std::int64_t position, graph::Literal got, graph::Literal expected, double allowed_error,
           double excess);
  const OutputVerdict& verdict() const { return verdict_; }

 private:
  Extents shape_;
  std::size_t listed_;
  OutputVerdict verdict_;
  std::vector<double> excesses_;  // of `verdict_.worst`
};

struct Verdict {
  std::vector<OutputVerdict> outputs;

  bool passed() const;
};

/// Judges each element of `outputs`. Throws an `Error` if an index is out of range.
Verdict verify(const graph::Program& program, std::span<const std::int64_t> symbols,
               std::span<const HostTensor> inputs, std::span<const HostTensor> outputs,
               const VerifyOptions& options = {});

/// A line for each output, and under one that failed its mismatches.
std::string to_string(const Verdict& verdict);

/// A short text that reads back as the same value.
std::string to_string(graph::Literal value);

}  // namespace surefuse::reference
