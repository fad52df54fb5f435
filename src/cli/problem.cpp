#include "cli/problem.h"

#include <algorithm>

#include "cli/given_inputs.h"
#include "cli/values.h"
#include "files/json.h"
#include "graph/access.h"
#include "graph/binding.h"
#include "runtime/executable.h"
#include "support/error.h"
#include "support/numbers.h"

namespace surefuse::cli {
namespace {

constexpr std::int64_t kAssumedExtent = 1024;

std::vector<std::int64_t> bind_symbols(const Problem& problem, const Options& options, Unbound unbound,
                                       const Console& console) {
  const graph::Program& program = problem.program;
  graph::SymbolBinder binder(program);
  std::vector<std::string> open = program.symbols;
  for (const auto& [name, value] : dims_from(options)) {
    binder.set(name, value);
    std::erase(open, name);
  }
  for (std::size_t i = 0; i < program.inputs.size(); ++i) {
    const std::optional<reference::HostTensor>& tensor = problem.given[i];
    if (!tensor) continue;
    binder.match(program.inputs[i], tensor->shape);
    for (const graph::Expr& extent : program[program.inputs[i].value].shape) {
      for (const graph::Variable symbol : graph::variables_of(extent))
        std::erase(open, program.symbols[symbol.id]);
    }
  }
  try {
    return binder.solve();  // requirements may settle the open ones
  } catch (const Error&) {
    if (open.empty()) throw;
  }

  const std::string names = join(open, ", ");
  if (unbound == Unbound::Refuse) {
    fail("{} unbound: {}; add {}, or give an input file", open.size() == 1 ? "a symbol is" : "symbols are",
         names, join(open, " ", [](const std::string& name) { return formatted("--dim {}=NUMBER", name); }));
  }
  console.note(formatted("taking the unbound {} to be {}; --dim sets a symbol", names, kAssumedExtent));
  for (const std::string& name : open) binder.set(name, kAssumedExtent);
  return binder.solve();
}

/// Whoever brings data would take a result for real that random numbers went into.
void require_all_inputs(const Problem& problem) {
  std::vector<std::string> missing;
  for (std::size_t i = 0; i < problem.given.size(); ++i) {
    const graph::NamedValue& input = problem.program.inputs[i];
    if (problem.given[i]) continue;
    missing.push_back(formatted("'{}' ({})", input.name, graph::spell_type(problem.program, input.value)));
  }
  if (missing.empty()) return;
  fail("no --input gives {}; add one, or add --seed N to fill what is missing with random numbers",
       join(missing, ", "));
}

}  // namespace

std::vector<reference::HostTensor> Problem::take_inputs() {
  return reference::random_inputs(program, symbols, {.seed = seed}, std::move(given));
}

std::uint64_t seed_from(const Options& options) {
  const auto seed = parse_number<std::uint64_t>(options.seed.empty() ? "0" : options.seed);
  if (!seed) fail("--seed needs a whole number of at least 0, but got '{}'", options.seed);
  return *seed;
}

Dims dims_from(const Options& options) {
  Dims dims;
  for (const std::string& list : options.dims) {
    for (const std::string& binding : comma_separated(list)) {
      const std::size_t equals = binding.find('=');
      if (equals == std::string::npos) fail("--dim needs NAME=NUMBER, such as M=4096, but got '{}'", binding);
      const std::string name = binding.substr(0, equals);
      dims.emplace_back(name, whole_number("--dim " + name, binding.substr(equals + 1), 0));
    }
  }
  return dims;
}

Problem load_problem(const Options& options, Unbound unbound, const Console& console) {
  Problem problem;
  problem.seed = seed_from(options);
  problem.program = graph::Access::graph_of(Program::load(options.program));
  GivenInputs given = read_given_inputs(problem.program, options.inputs, console);
  problem.given = std::move(given.tensors);
  if (given.from_files && unbound == Unbound::Refuse && options.seed.empty()) require_all_inputs(problem);
  problem.symbols = bind_symbols(problem, options, unbound, console);
  return problem;
}

plan::MathOptions math_options(const Options& options) {
  const bool portable = choice("--math", options.math, {"default", "portable"}) == 1;
  return runtime::with_environment({.portable = portable, .fma = !options.no_fma});
}

std::shared_ptr<backend::Device> chosen_device(const Options& options) {
  if (options.target.empty()) return backend::open_device(options.device);
  const plan::Target target = plan::find_target(options.target);
  if (options.device == "sim") return backend::open_device("sim:" + target.name);
  auto device = backend::open_device(options.device.empty() && !target.is_gpu() ? "cpu" : options.device);
  if (device->target().name != target.name) {
    fail("device {} runs code for {}, and not for --target {}; --device sim runs any GPU's", device->name(),
         device->target().name, target.name);
  }
  return device;
}

plan::Target chosen_target(const Options& options) {
  return options.target.empty() ? chosen_device(options)->target() : plan::find_target(options.target);
}

std::string describe(const Problem& problem) {
  std::string text = problem.program.source_name;
  for (std::size_t i = 0; i < problem.symbols.size(); ++i) {
    text += formatted("{}{}={}", i == 0 ? " with " : ", ", problem.program.symbols[i], problem.symbols[i]);
  }
  return text;
}

files::Json start_report(const Problem& problem) {
  Dims dims;
  for (std::size_t i = 0; i < problem.symbols.size(); ++i)
    dims.emplace_back(problem.program.symbols[i], problem.symbols[i]);
  return start_report(problem.program.source_name, dims);
}

files::Json start_report(const std::string& program, const Dims& dims) {
  files::Json symbols = files::Json::object();
  for (const auto& [name, value] : dims) symbols[name] = value;
  return files::Json::object({{"version", kReportVersion}, {"program", program}, {"symbols", symbols}});
}

}  // namespace surefuse::cli
