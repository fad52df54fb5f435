// Checks a caller's arguments against a program, and describes them as the compiler sees them.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "fuse/call.h"
#include "graph/program.h"
#include "surefuse/runtime.h"

namespace surefuse::runtime {

/// The symbols' values. Throws an `Error` if the inputs' count, dtypes or shapes do not fit the program.
std::vector<std::int64_t> bind_inputs(const graph::Program& program, List<Argument> inputs,
                                      List<SymbolValue> given = {});

std::vector<TensorType> output_types(const graph::Program& program, std::span<const std::int64_t> symbols);

/// Throws an `Error` that names the first argument that is wrong.
fuse::Call describe_call(const graph::Program& program, List<Argument> inputs, List<Buffer> outputs,
                         List<SymbolValue> given = {});

/// "M = 4, N = 7, where 'x' has the strides [1, 4]": all in which it may differ from another call.
std::string spell_call(const graph::Program& program, const fuse::Call& call);

/// Throws an `Error` if it is too small or misaligned, or if the part that is needed holds an argument.
void check_workspace(const graph::Program& program, List<Argument> inputs, List<Buffer> outputs,
                     std::span<std::byte> workspace, std::size_t needed);

/// A number as the `scalar` input `name` holds it. Throws an `Error` if an integer does not fit.
graph::Literal scalar_value(const Argument& number, DType dtype, const std::string& name);

/// The call whose tensors are all contiguous, aligned and apart.
fuse::Call default_call(const graph::Program& program, std::vector<std::int64_t> symbols);

}  // namespace surefuse::runtime
