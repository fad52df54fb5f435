// The calls that `CompiledProgram::prepare` stands for: one for each combination of sizes.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "graph/program.h"
#include "surefuse/runtime.h"

namespace surefuse::runtime {

/// Their addresses are made up, and say only what is aligned and what overlaps.
struct CallArguments {
  std::vector<Argument> inputs;
  std::vector<Buffer> outputs;
  std::vector<SymbolValue> symbols;  // those that the inputs' shapes leave open
};

class CallRange {
 public:
  /// Any pass may look at any size, so only lowering each call shows which kernels a range needs.
  static constexpr std::int64_t kMostCalls = 1 << 16;

  /// Tensors are contiguous, aligned and apart. The program must outlive the range.
  CallRange(const graph::Program& program, List<SizeRange> ranges);
  /// Tensors are laid out as in this call.
  CallRange(const graph::Program& program, List<Argument> inputs, List<Buffer> outputs,
            List<SizeRange> ranges);

  std::int64_t size() const { return size_; }
  /// Nothing if the program does not allow these sizes. It allows those of at least one call.
  std::optional<CallArguments> operator[](std::int64_t number) const;

 private:
  /// An input or an output at any sizes.
  struct Pattern {
    std::uintptr_t address = 0;
    std::vector<graph::Expr> strides;
    std::optional<Argument> number;  // for a scalar
  };

  void set_ranges(List<SizeRange> ranges);
  void require_a_call() const;
  std::vector<std::int64_t> sizes_of(std::int64_t number) const;
  std::vector<SymbolValue> symbols_to_pass(List<Argument> inputs,
                                           const std::vector<std::int64_t>& sizes) const;

  const graph::Program& program_;
  std::vector<SizeRange> ranges_;  // by symbol; one that was not given has no name
  std::int64_t size_ = 1;
  std::vector<Pattern> patterns_;  // of the inputs, and then of the outputs
};

}  // namespace surefuse::runtime
