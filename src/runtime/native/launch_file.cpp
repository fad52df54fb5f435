#include "runtime/native/launch_file.h"

#include <algorithm>
#include <limits>

#include "files/json.h"
#include "support/error.h"
#include "support/files.h"
#include "support/suggest.h"
#include "text/parse.h"

namespace surefuse::runtime {
namespace {

using files::Json;
using graph::Expr;

constexpr std::size_t kMostPreparingLaunches = 64;

/// A misspelt member would otherwise leave its default in force.
void check_members(const Json& object, const std::vector<std::string>& known) {
  for (const auto& [key, value] : files::as_object(object)) {
    if (std::find(known.begin(), known.end(), key) != known.end()) continue;
    fail("there is no member '{:.40}'{}", key, suggestion(key, known));
  }
}

/// Calls `read` on the member if it is there, and names it in any `Error`.
template <class Read>
void with_member(const Json& object, const char* key, const Read& read) {
  try {
    if (const Json* found = files::find_member(object, key)) read(*found);
  } catch (const Error& error) {
    fail("'{}': {}", key, error.what());
  }
}

int whole_number(const Json& json, int least) {
  const std::int64_t number = files::as_integer(json);
  if (number < least || number > std::numeric_limits<int>::max()) fail("{} is out of range", number);
  return static_cast<int>(number);
}

/// A formula is an extent of the `.fuse` language, so it is read as the shape of an input.
graph::Program parse_as_extent(const std::string& formula) {
  try {
    if (formula.find_first_of("[]#;\r\n") == std::string::npos) {
      graph::Program program =
          text::parse(formatted("input formula__: bool[{}]\noutput formula__\n", formula));
      if (program[program.inputs[0].value].shape.size() == 1) return program;
    }
  } catch (const Error&) {  // its message would show a program that the user never wrote
  }
  fail("'{:.80}' is not a formula of integer parameters, + - * // %, min and max", formula);
}

Expr read_formula(const Json& json, const GeneratedKernel& kernel) {
  if (!json.is_string()) return files::as_integer(json);
  std::vector<std::string> names;  // by parameter, and empty for those that a formula cannot use
  for (const KernelParameter& parameter : kernel.parameters) {
    names.push_back(!parameter.is_pointer && graph::is_integer(parameter.dtype) ? parameter.name : "");
  }
  const graph::Program program = parse_as_extent(files::as_string(json));
  return graph::substitute(program[program.inputs[0].value].shape[0], [&](graph::Variable symbol) {
    const std::string& name = program.symbols[symbol.id];
    const auto found = std::find(names.begin(), names.end(), name);
    if (found == names.end())
      fail("the kernel has no integer parameter '{}'{}", name, suggestion(name, names));
    return Expr::symbol(static_cast<int>(found - names.begin()));
  });
}

/// x, y and z, of which the last two may be left out.
std::array<Json, 3> three_axes(const Json& json) {
  std::array<Json, 3> axes{json, 1, 1};
  if (!json.is_array()) return axes;
  if (files::as_list(json).empty() || files::as_list(json).size() > axes.size())
    fail("expected one to three axes");
  std::copy(files::as_list(json).begin(), files::as_list(json).end(), axes.begin());
  return axes;
}

LaunchFile::Step read_step(const Json& json, const GeneratedKernel& kernel) {
  LaunchFile::Step step{kernel.entry};
  backend::Entry& entry = step.entry;
  with_member(json, "grid", [&](const Json& grid) {
    const auto [x, y, z] = three_axes(grid);
    step.grid = {read_formula(x, kernel), read_formula(y, kernel), read_formula(z, kernel)};
  });
  with_member(json, "block", [&](const Json& block) {
    const auto [x, y, z] = three_axes(block);
    entry.threads = whole_number(x, 1);
    entry.threads_y = whole_number(y, 1);
    entry.threads_z = whole_number(z, 1);
  });
  with_member(json, "shared_bytes", [&](const Json& bytes) { entry.shared_bytes = whole_number(bytes, 0); });
  return step;
}

void check_parameters(const Json& listed, const GeneratedKernel& kernel) {
  const std::string expected = join(files::as_list(listed), ", ", [](const Json& parameter) {
    return formatted("{}: {}", files::as_string(files::member(parameter, "name")),
                     files::as_string(files::member(parameter, "dtype")));
  });
  const std::string given = join(kernel.parameters, ", ", [](const KernelParameter& parameter) {
    return formatted("{}: {}", parameter.name, name_of(parameter.dtype));
  });
  if (expected != given) fail("it was written for ({}), but the kernel gets ({})", expected, given);
}

}  // namespace

LaunchFile read_launch_file(const Json& json, const GeneratedKernel& kernel) {
  if (const std::string version = files::on_one_line(files::member(json, "version"));
      version != std::to_string(kLaunchFileVersion)) {
    fail("it has version {:.20} of the format, and this release knows {}", version, kLaunchFileVersion);
  }
  check_members(json, {"version", "grid", "block", "shared_bytes", "parameters", "prepare", "scratch_bytes",
                       // What `emit` adds for its reader.
                       "name", "program", "symbols", "target", "cluster", "registers", "spill_bytes"});
  with_member(json, "parameters", [&](const Json& listed) { check_parameters(listed, kernel); });

  LaunchFile file;
  with_member(json, "prepare", [&](const Json& launches) {
    if (files::as_list(launches).size() > kMostPreparingLaunches)
      fail("there may be {} at most", kMostPreparingLaunches);
    for (const Json& launch : files::as_list(launches)) {
      check_members(launch, {"name", "grid", "block", "shared_bytes"});
      file.steps.push_back(read_step(launch, kernel));
      file.steps.back().entry.name = files::as_string(files::member(launch, "name"));
    }
  });
  file.steps.push_back(read_step(json, kernel));
  with_member(json, "scratch_bytes",
              [&](const Json& bytes) { file.scratch_bytes = read_formula(bytes, kernel); });
  return file;
}

LaunchFile launch_file_beside(const std::string& path, const GeneratedKernel& kernel) {
  const std::string json = formatted("{}/{}.json", folder_of(path), stem_of(path));
  if (!is_file(json)) return {{{kernel.entry}}};
  const std::string text = read_text_file(json);
  try {
    return read_launch_file(files::parse_json(text), kernel);
  } catch (const Error& error) {
    fail("{}: {}", json, error.what());
  }
}

}  // namespace surefuse::runtime
