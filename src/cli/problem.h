// What the options that all commands share come to: a program, its sizes, its inputs and where it runs.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "backend/backend.h"
#include "cli/options.h"
#include "cli/report.h"
#include "graph/program.h"
#include "plan/math.h"
#include "reference/random_inputs.h"

namespace surefuse::cli {

using Dims = std::vector<std::pair<std::string, std::int64_t>>;

struct Problem {
  graph::Program program;
  std::vector<std::int64_t> symbols;
  std::vector<std::optional<reference::HostTensor>> given;  // one for each input
  std::uint64_t seed = 0;

  /// The given inputs, which it gives up, and random ones for the rest.
  std::vector<reference::HostTensor> take_inputs();
};

/// What becomes of a symbol that neither `--dim` nor an input binds, and of an input that the files lack.
enum class Unbound : std::uint8_t { Refuse, Assume };

std::uint64_t seed_from(const Options& options);

/// The symbols that `--dim` binds, in order.
Dims dims_from(const Options& options);

Problem load_problem(const Options& options, Unbound unbound, const Console& console);

plan::MathOptions math_options(const Options& options);

/// The device to run on. `--target` picks the simulator's architecture, and must agree with any other device.
std::shared_ptr<backend::Device> chosen_device(const Options& options);

/// `--target`, or else that of the device which `run` would use.
plan::Target chosen_target(const Options& options);

/// "softmax.fuse with M=4, N=8"
std::string describe(const Problem& problem);

/// The members that every JSON report about a program starts with.
files::Json start_report(const Problem& problem);
files::Json start_report(const std::string& program, const Dims& dims);

}  // namespace surefuse::cli
