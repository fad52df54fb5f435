// `surefuse check`
#include "check/check.h"

#include <cctype>
#include <cmath>
#include <limits>

#include "check/arguments.h"
#include "cli/problem.h"
#include "cli/values.h"
#include "files/json.h"
#include "files/npy.h"
#include "support/error.h"
#include "support/files.h"
#include "support/numbers.h"

namespace surefuse::cli {
namespace {

using check::Dim3;
using check::Source;

constexpr std::int64_t kLargestExtent = std::numeric_limits<std::int32_t>::max();

Dim3 extents_from(std::string_view option, const std::string& text) {
  const std::vector<std::string> pieces = comma_separated(text);
  if (pieces.size() > 3) fail("{} has at most three axes, but got '{}'", option, text);
  const auto axis = [&](std::size_t i) {
    return static_cast<std::uint32_t>(i < pieces.size() ? whole_number(option, pieces[i], 1, kLargestExtent)
                                                        : 1);
  };
  return {axis(0), axis(1), axis(2)};
}

check::Tile tile_from(const std::string& text) {
  const std::size_t equals = text.find('=');
  check::Tile tile{text.substr(0, equals)};
  if (equals != std::string::npos)
    tile.size = whole_number("--tile " + tile.symbol, text.substr(equals + 1), 1, kLargestExtent);
  return tile;
}

std::optional<double> tolerance_from(std::string_view option, const std::string& text) {
  if (text.empty()) return std::nullopt;
  const std::optional<double> tolerance = parse_number<double>(text);
  if (!tolerance || !std::isfinite(*tolerance) || *tolerance < 0)
    fail("{} needs a number of at least 0, but got '{}'", option, text);
  return tolerance;
}

Source source_from(const Options::Check& own) {
  std::string name = own.file;
  for (char& character : name)
    character = static_cast<char>(std::tolower(static_cast<unsigned char>(character)));
  const bool is_ptx = name.ends_with(".ptx");
  if (!is_ptx && !name.ends_with(".cu") && !name.ends_with(".cuh"))
    fail("a kernel is a .cu or a .ptx file, or a .cuh header, but got {}", own.file);
  return {own.file,
          read_text_file(own.file),
          is_ptx ? Source::Language::Ptx : Source::Language::Cuda,
          own.include_folders,
          own.definitions,
          own.flags};
}

std::string device_from(const Options& options) {
  if (options.target.empty()) return options.device.empty() ? "sim" : options.device;
  if (!options.device.empty() && options.device != "sim")
    fail("--target is for the simulator; device {} has its own", options.device);
  return "sim:" + options.target;
}

check::Request request_from(const Options& options) {
  const Options::Check& own = options.check;
  check::Request request{source_from(own), own.kernel, extents_from("--grid", own.grid)};
  for (const std::string& tile : comma_separated(own.tile)) request.tiles.push_back(tile_from(tile));
  if (!own.block.empty()) request.block = extents_from("--block", own.block);
  if (!own.cluster.empty()) request.cluster = extents_from("--cluster", own.cluster);
  request.shared_bytes = whole_number("--shared", own.shared, 0, kLargestExtent);
  if (own.arguments) request.arguments = check::split_arguments(*own.arguments);
  request.relative_tolerance = tolerance_from("--rtol", own.rtol);
  request.absolute_tolerance = tolerance_from("--atol", own.atol);
  for (const std::string& kind : comma_separated(own.input_kinds))
    request.input_kinds.push_back(check::parse_input_kind(kind));
  for (const std::string& waiver : own.allowed) request.waivers.push_back(check::parse_waiver(waiver));
  request.logs_shared_memory = !own.html.empty();
  request.device = device_from(options);
  return request;
}

check::Spec spec_from(const Options& options, const Console& console) {
  if (!options.program.empty()) {
    Problem problem = load_problem(options, Unbound::Refuse, console);
    return check::spec_of(problem.program, problem.symbols, std::move(problem.given), problem.seed);
  }
  check::Spec spec{.symbols = dims_from(options), .seed = seed_from(options)};
  for (const std::string& input : options.inputs) {
    const std::size_t equals = input.find('=');
    if (equals == std::string::npos || !input.ends_with(".npy"))
      fail("without a spec, --input needs NAME=FILE.npy, but got '{}'", input);
    const std::string path = input.substr(equals + 1);
    spec.inputs.push_back({input.substr(0, equals), files::parse_npy(read_file(path), path)});
  }
  return spec;
}

}  // namespace

Status check(const Options& options, const Console& console) {
  const check::Request request = request_from(options);
  const check::Spec spec = spec_from(options, console);
  const std::string& page = options.check.html;
  if (!page.empty()) create_folders(folder_of(page));

  const check::Report report = check::check_kernel(request, spec);
  if (options.json) {
    files::Json json = start_report(spec.name, spec.symbols);
    check::add_report(json, report);
    console.out(files::indented(json));
  } else {
    console.out(check::to_text(report, options.check.log));
  }
  if (!page.empty()) write_file(page, check::to_html(report));
  return report.passed() ? Status::Success : Status::Difference;
}

}  // namespace surefuse::cli
