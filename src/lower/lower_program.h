// The compiler's middle, as one pure function: a program and the shapes of a call become launches of kernel
// IR.
#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "fuse/call.h"
#include "fuse/fuse.h"
#include "graph/program.h"
#include "lower/kernel.h"
#include "plan/math.h"
#include "plan/target.h"

namespace surefuse::lower {

/// What a launch passes for one parameter.
struct Argument {
  enum class Kind : std::uint8_t {  // the first three are those of `fuse::Storage`
    Input,                          // the address of input `value`, or if that is a scalar its value
    Output,                         // the address of output `value`
    Temporary,                      // the address of temporary `value`
    Size,                           // the number `value`, at the parameter's width
  };
  Kind kind = Kind::Size;
  std::int64_t value = 0;

  /// Unless it is a size.
  fuse::Storage storage() const { return {static_cast<fuse::Storage::Kind>(kind), static_cast<int>(value)}; }
};

/// Memory that carries a result from one launch to later ones.
struct Temporary {
  std::string name;
  DType dtype = DType::F32;
  std::vector<std::int64_t> shape;  // contiguous
  std::int64_t byte_offset = 0;     // in the workspace: a multiple of 256, and used again once it is free
};

struct Launch {
  std::shared_ptr<const ir::Kernel> kernel;
  std::vector<Argument> arguments;  // one for each parameter
  std::int64_t blocks = 1;          // at least 1, and a multiple of the kernel's cluster
  graph::Expr grid = 1;          // `blocks` for any sizes of the class; symbol i is the ith `Size` argument
  std::int64_t bytes_moved = 0;  // tells a CPU whether threads will pay

  int gap = 0;  // how many opaque steps come before it
  std::vector<fuse::Check> checks;
  bool is_further_piece = false;  // as in `fuse::Group`

  std::string scheduler;
  std::string parameters;             // that it chose
  std::vector<std::string> declined;  // why each earlier scheduler did not take it
  std::string cut_reason;             // why it is not part of an earlier kernel; empty for the first
};

/// How one named value is computed. One that several kernels compute is described for the first.
struct TensorReport {
  std::string name;
  int launch = 0;
  std::vector<std::string> loops;  // outermost first, such as "M/16", "16 unroll", "reduce N"
  int compute_at = 0;              // how many of them it shares with its consumers
  std::string memory;              // "inline", "registers", "shared" or "global"
};

struct LoweredProgram {
  std::vector<Launch> launches;  // in order; none if every output is empty
  std::vector<Temporary> temporaries;
  std::int64_t workspace_bytes = 0;
  // As in `fuse::Fusion`.
  std::vector<fuse::Donation> donations;
  std::set<int> updated;
  bool hides_operand = false;

  std::vector<TensorReport> tensors;

  /// By `ValueId`, for each reduction: the most rounded steps between any one element and the result.
  std::vector<std::int64_t> reduction_depths;
};

// The first two steps of `lower_program`.
plan::Plan plan_call(const graph::Program& program, const fuse::Call& call, const plan::Target& target,
                     const plan::MathOptions& math);
fuse::Fusion fuse_call(const graph::Program& program, const fuse::Call& call, const plan::Plan& plan);

class KernelMemo;

/// Throws an `Error` only for a hand-written schedule that is illegal. A memo changes nothing but the time.
LoweredProgram lower_program(const graph::Program& program, const fuse::Call& call,
                             const plan::Target& target, const plan::MathOptions& math,
                             KernelMemo* memo = nullptr);

}  // namespace surefuse::lower
