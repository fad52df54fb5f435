// Judges a kernel's results on each kind of input.
#pragma once

#include <optional>
#include <vector>

#include "check/report.h"
#include "check/request.h"
#include "check/spec.h"

namespace surefuse::check {

/// One kind of input, with the outputs that the spec gives for it.
struct Trial {
  InputKind kind;
  Tensors inputs;
  Tensors expected;
};

class Judge {
 public:
  /// Throws the spec's `Error` if it does not take its own inputs.
  Judge(const Request& request, const Spec& spec, bool kernel_uses_tf32);

  /// Nothing if no input can take this kind. Throws the spec's `Error` if it does not take it.
  std::optional<Trial> prepare(InputKind kind) const;

  /// Adds a comparison for each output.
  void compare(const Trial& trial, Report& report);

  /// Whether some output has had NaN for nearly all of its spec, in every comparison so far.
  bool lacks_evidence() const;
  void mark_lack_of_evidence(Report& report) const;

 private:
  Tolerance tolerance_of(const Trial& trial, std::size_t output) const;
  std::vector<double> input_errors(InputKind kind) const;

  const Request& request_;
  const Spec& spec_;
  bool uses_tf32_;
  Trial small_;
  std::vector<Tolerance> small_tolerances_;
  std::vector<double> small_sizes_;
  std::vector<bool> has_evidence_;
};

}  // namespace surefuse::check
