// What the compiler makes of a program, without compiling or running its kernels.
#pragma once

#include <algorithm>
#include <map>
#include <string>

#include "lower/lower_program.h"
#include "runtime/arguments.h"
#include "support/environment.h"
#include "support/files.h"
#include "support/format.h"
#include "text/parse.h"

namespace surefuse::test {

using Dims = std::map<std::string, std::int64_t>;

inline std::string example(const std::string& name) {
  return read_file("examples/programs/" + name + ".fuse");
}
inline std::string workload(const std::string& name) {
  return read_file("benchmarks/workloads/" + name + ".fuse");
}

/// With `SUREFUSE_TEST_FULL` set, tests take sizes that need minutes.
inline bool runs_in_full() { return environment_variable("SUREFUSE_TEST_FULL").has_value(); }

inline fuse::Call call_of(const graph::Program& program, const Dims& dims = {}) {
  std::vector<std::int64_t> symbols;
  symbols.reserve(program.symbols.size());
  for (const std::string& symbol : program.symbols) symbols.push_back(dims.at(symbol));
  return runtime::default_call(program, symbols);
}

inline std::vector<fuse::Group> fused(const std::string& text, const Dims& dims = {},
                                      const char* target = "sm_90") {
  const graph::Program program = text::parse(text, "p.fuse");
  const fuse::Call call = call_of(program, dims);
  const plan::Plan plan = lower::plan_call(program, call, plan::find_target(target), {});
  return lower::fuse_call(program, call, plan).groups;
}

inline lower::LoweredProgram lowered(const graph::Program& program, const Dims& dims,
                                     const char* target = "sm_90") {
  return lower::lower_program(program, call_of(program, dims), plan::find_target(target), {});
}

inline lower::LoweredProgram lowered(const std::string& text, const Dims& dims = {},
                                     const char* target = "sm_90") {
  return lowered(text::parse(text, "p.fuse"), dims, target);
}

inline bool uses(const lower::LoweredProgram& program, ir::Opcode opcode) {
  return std::any_of(program.launches.begin(), program.launches.end(), [&](const lower::Launch& launch) {
    const std::vector<ir::Instruction>& all = launch.kernel->instructions;
    return std::any_of(all.begin(), all.end(),
                       [&](const ir::Instruction& each) { return each.opcode == opcode; });
  });
}

}  // namespace surefuse::test
