#include "files/dump.h"

#include <algorithm>
#include <array>
#include <limits>

#include "files/json.h"
#include "files/verdict_json.h"
#include "support/error.h"
#include "support/files.h"
#include "support/integers.h"
#include "support/layout.h"
#include "support/numbers.h"

namespace surefuse::files {
namespace {

constexpr std::string_view kFormat = "surefuse dump";
constexpr int kVersion = 2;  // 1 had no tensor maps and no intercepted launches
constexpr std::size_t kMostAxes = 64;
constexpr std::size_t kLongestShapeText = 80;  // a file's name has 255 bytes at most

/// In the order of `DumpedArgument::Role`.
constexpr std::array<std::string_view, 5> kRoles{"value", "input", "output", "in-out", "scratch"};

bool take(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

bool take_digits(std::string_view& text, std::uint64_t& number) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  const auto parsed = parse_number<std::uint64_t>(digits);
  number = parsed.value_or(0);
  return parsed && take(text, digits);
}

/// `NNN-<kind>-<shape>`
bool read_argument_part(std::string_view text, DumpName& name) {
  if (!take_digits(text, name.offset) || !take(text, "-")) return false;
  name.kind = text.substr(0, text.find('-'));
  if (name.kind != "buffer" && name.kind != "surface" && name.kind != "texture") return false;
  if (!take(text, name.kind + "-")) return false;
  name.shape = text;
  return true;
}

Json argument_json(const DumpedLaunch& launch, const DumpedArgument& argument) {
  Json json = Json::object({{"name", argument.name},
                            {"offset", argument.offset},
                            {"role", kRoles[static_cast<int>(argument.role)]},
                            {"dtype", name_of(argument.dtype)}});
  if (!argument.is_buffer()) {
    json["value"] = to_json(graph::Literal{argument.dtype, argument.bits});
    json["bits"] = static_cast<std::int64_t>(argument.bits);
    return json;
  }
  json["shape"] = argument.shape;
  json["strides"] = argument.strides;
  json["memory"] = argument.memory;
  json["memory_offset"] = argument.memory_offset;
  json["file"] = launch.name_of(argument).file_name();
  if (argument.updated_in_place) json["before"] = launch.file_name_before(argument);
  if (argument.reference) add_to_json(json, *argument.reference);
  return json;
}

std::int64_t read_count(const Json& json, std::int64_t most = std::numeric_limits<int>::max()) {
  if (as_integer(json) < 0 || as_integer(json) > most) fail("{} is out of range", as_integer(json));
  return as_integer(json);
}

/// It becomes part of a path.
const std::string& read_identifier(const Json& json) {
  const std::string& text = as_string(json);
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  if (text.empty() || !std::all_of(text.begin(), text.end(), is_plain)) fail("'{:.40}' is not a name", text);
  return text;
}

void read_layout(const Json& json, DumpedArgument& buffer) {
  constexpr std::int64_t kMost = std::numeric_limits<std::int64_t>::max();
  for (const Json& extent : as_list(member(json, "shape"))) buffer.shape.push_back(read_count(extent, kMost));
  for (const Json& stride : as_list(member(json, "strides"))) buffer.strides.push_back(as_integer(stride));
  if (buffer.shape.size() != buffer.strides.size() || buffer.shape.size() > kMostAxes) {
    fail("the shape and the strides of '{}' do not fit", buffer.name);
  }
  buffer.memory = static_cast<int>(read_count(member(json, "memory")));
  buffer.memory_offset = read_count(member(json, "memory_offset"), kMost);
  buffer.updated_in_place = find_member(json, "before") != nullptr;

  const int size = size_of(buffer.dtype);
  const Reach reach = reach_of(buffer.shape, buffer.strides);
  checked_add(buffer.memory_offset, std::max(buffer.bytes(), checked_mul(reach.end, size)));
  if (buffer.memory_offset + checked_mul(reach.begin, size) < 0 || buffer.memory_offset % size != 0) {
    fail("'{}' does not lie in its memory", buffer.name);
  }
}

DumpedArgument read_argument(const Json& json) {
  DumpedArgument argument{as_string(member(json, "name")), read_count(member(json, "offset"))};
  const auto* const role = std::find(kRoles.begin(), kRoles.end(), as_string(member(json, "role")));
  const std::optional<DType> dtype = graph::find_dtype(as_string(member(json, "dtype")));
  if (role == kRoles.end() || !dtype) fail("'{}' has an unknown role or dtype", argument.name);
  argument.role = static_cast<DumpedArgument::Role>(role - kRoles.begin());
  argument.dtype = *dtype;
  if (argument.is_buffer()) {
    read_layout(json, argument);
  } else {
    argument.bits = as_integer(member(json, "bits"));
  }
  return argument;
}

const Json& along_x(const Json& axes) {
  if (as_list(axes).size() != 3) fail("a grid or a block has three axes");
  return as_list(axes)[0];
}

Json map_json(const TensorMapRecipe& map) {
  return Json::object({{"pointer", map.pointer},
                       {"sizes", map.sizes},
                       {"box", map.box},
                       {"tf32", map.rounds_to_tf32},
                       {"clips_rows", map.clips_rows}});
}

TensorMapRecipe read_map(const Json& json, const std::vector<DumpedArgument>& arguments) {
  constexpr int kMostMapAxes = 5;
  const int last = static_cast<int>(arguments.size()) - 1;
  TensorMapRecipe map{static_cast<int>(read_count(member(json, "pointer"), last)),
                      static_cast<int>(read_count(member(json, "sizes"), last)),
                      {},
                      as_bool(member(json, "tf32")),
                      as_bool(member(json, "clips_rows"))};
  for (const Json& extent : as_list(member(json, "box")))
    map.box.push_back(static_cast<int>(read_count(extent)));
  const int rank = static_cast<int>(map.box.size());
  const auto is_size = [](const DumpedArgument& each) {
    return !each.is_buffer() && each.dtype == DType::I64;
  };
  if (rank < 2 || rank > kMostMapAxes || map.sizes + 2 * rank - 2 > last ||
      !arguments[map.pointer].is_buffer() ||
      !std::all_of(&arguments[map.sizes], &arguments[map.sizes] + 2 * rank - 1, is_size)) {
    fail("a tensor map does not fit the arguments");
  }
  return map;
}

DumpedLaunch read_launch(const Json& json) {
  DumpedLaunch launch{read_count(member(json, "launch"), std::numeric_limits<std::int64_t>::max()),
                      read_identifier(member(json, "kernel")),
                      read_identifier(member(json, "target")),
                      read_count(along_x(member(json, "grid")), std::numeric_limits<std::int64_t>::max()),
                      static_cast<int>(read_count(along_x(member(json, "block")))),
                      read_count(member(json, "shared_bytes"))};
  if (find_member(json, "symbol") != nullptr) launch.intercepted = read_intercepted(json);
  std::int64_t end = 0;
  for (const Json& item : as_list(member(json, "arguments"))) {
    DumpedArgument& argument = launch.arguments.emplace_back(read_argument(item));
    if (launch.intercepted && argument.is_buffer()) argument.reference = read_reference(item);
    const int size = argument.is_buffer() ? static_cast<int>(sizeof(void*)) : size_of(argument.dtype);
    // An intercepted launch lists only some of what its parameters hold.
    if (launch.intercepted ? argument.offset < end : argument.offset != round_up(end, size))
      fail("'{}' has the wrong offset", argument.name);
    end = argument.offset + size;
    if (argument.is_buffer() && as_string(member(item, "file")) != launch.name_of(argument).file_name()) {
      fail("the file of '{}' does not fit its description", argument.name);
    }
  }
  if (const Json* maps = find_member(json, "tensor_maps")) {
    for (const Json& map : as_list(*maps)) launch.maps.push_back(read_map(map, launch.arguments));
  }
  return launch;
}

void check_heading(const Json& json) {
  if (as_string(member(json, "format")) != kFormat) fail("it is not the manifest of a dump");
  if (as_integer(member(json, "version")) < 1 || as_integer(member(json, "version")) > kVersion) {
    fail("it has version {} of the format, and this release knows 1 to {}",
         as_integer(member(json, "version")), kVersion);
  }
}

}  // namespace

std::optional<DumpName> DumpName::parse(std::string_view text) {
  DumpName name;
  if (!take(text, "launch-") || !take_digits(text, name.launch) || !take(text, "-")) return std::nullopt;
  const std::size_t last = text.rfind("-fmt");
  if (last == std::string_view::npos || !text.ends_with(".bin")) return std::nullopt;
  const auto format = parse_number<std::int64_t>(text.substr(last + 4, text.size() - last - 8));
  if (!format) return std::nullopt;
  name.format = *format;
  text = text.substr(0, last);
  // A kernel's name may hold hyphens, and even "-arg".
  for (std::size_t at = text.find("-arg", 1); at != std::string_view::npos; at = text.find("-arg", at + 1)) {
    name.kernel = text.substr(0, at);
    if (read_argument_part(text.substr(at + 4), name)) return name;
  }
  return std::nullopt;
}

std::string DumpName::file_name() const {
  return formatted("launch-{:03}-{}-arg{:03}-{}-{}-fmt{}.bin", launch, kernel, offset, kind, shape, format);
}

std::int64_t DumpedArgument::bytes() const { return checked_mul(element_count(shape), size_of(dtype)); }

DumpName DumpedLaunch::name_of(const DumpedArgument& buffer) const {
  const Texture* texture =
      buffer.reference && buffer.reference->texture ? &*buffer.reference->texture : nullptr;
  return {.launch = static_cast<std::uint64_t>(number),
          .kernel = kernel,
          .offset = static_cast<std::uint64_t>(buffer.offset),
          .kind = texture == nullptr ? "buffer"
                  : texture->sampler ? "texture"
                                     : "surface",
          .shape = buffer.shape.empty() ? "scalar" : join(buffer.shape, "x").substr(0, kLongestShapeText),
          .format = static_cast<int>(buffer.dtype)};
}

std::string DumpedLaunch::file_name_before(const DumpedArgument& buffer) const {
  const std::string name = name_of(buffer).file_name();
  return buffer.updated_in_place ? stem_of(name) + ".before" : name;
}

std::string manifest_heading() {
  return on_one_line(Json::object({{"format", kFormat}, {"version", kVersion}})) + "\n";
}

std::string manifest_line(const DumpedLaunch& launch) {
  const Json arguments = json_list(
      launch.arguments, [&](const DumpedArgument& argument) { return argument_json(launch, argument); });
  const std::optional<InterceptedLaunch>& intercepted = launch.intercepted;
  Json json = Json::object(
      {{"launch", launch.number},
       {"kernel", launch.kernel},
       {"target", launch.target},
       {"grid",
        intercepted ? Json(intercepted->grid) : Json(std::array<std::int64_t, 3>{launch.blocks, 1, 1})},
       {"block", intercepted ? Json(intercepted->block) : Json(std::array{launch.threads, 1, 1})},
       {"shared_bytes", launch.shared_bytes},
       {"arguments", arguments}});
  if (!launch.maps.empty()) json["tensor_maps"] = json_list(launch.maps, map_json);
  if (intercepted) add_to_json(json, *intercepted);
  return on_one_line(json) + "\n";
}

std::vector<DumpedLaunch> parse_manifest(std::string_view text) {
  std::vector<DumpedLaunch> launches;
  for (int line = 1; line == 1 || !text.empty(); ++line) {
    const std::string_view first = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(first.size() + 1, text.size()));
    try {
      if (line == 1) {
        check_heading(parse_json(first));
      } else if (first.find_first_not_of(" \t\r") != std::string_view::npos) {
        launches.push_back(read_launch(parse_json(first)));
      }
    } catch (const Error& error) {
      fail("line {}: {}", line, error.what());
    }
  }
  std::stable_sort(launches.begin(), launches.end(),
                   [](const DumpedLaunch& a, const DumpedLaunch& b) { return a.number < b.number; });
  return launches;
}

std::optional<std::vector<DumpedLaunch>> read_manifest(const std::string& folder) {
  const std::string path = formatted("{}/{}", folder, kManifestName);
  if (!is_file(path)) return std::nullopt;
  const std::string text = read_text_file(path);
  try {
    return parse_manifest(text);
  } catch (const Error& error) {
    fail("cannot read the manifest {}: {}", path, error.what());
  }
}

std::string read_dumped_buffer(const std::string& folder, const std::string& file,
                               const DumpedArgument& buffer) {
  const std::string path = formatted("{}/{}", folder, file);
  std::string bytes = read_file(path);
  if (std::ssize(bytes) != buffer.bytes()) {
    fail("{} is {}: it has {} bytes, and the manifest says {}", path,
         std::ssize(bytes) < buffer.bytes() ? "cut short" : "too long", bytes.size(), buffer.bytes());
  }
  return bytes;
}

std::vector<std::string> dumped_processes(const std::string& folder) {
  const std::vector<std::string> names = list_folder(folder);
  const auto is_dumped = [](const std::string& name) {
    return name == kManifestName || DumpName::parse(name);
  };
  std::vector<std::string> processes;
  if (std::any_of(names.begin(), names.end(), is_dumped)) processes.emplace_back();
  for (const std::string& name : names) {
    const std::string path = formatted("{}/{}", folder, name);
    if (!(name.starts_with(kProcessPrefix) || name.starts_with(kRankPrefix)) || !is_folder(path)) continue;
    for (const std::string& inner : dumped_processes(path))
      processes.push_back(formatted("{}/{}", name, inner));
  }
  return processes;
}

std::string rank_of(const std::string& process) {
  return process.starts_with(kRankPrefix) ? process.substr(0, process.find('/') + 1) : "";
}

}  // namespace surefuse::files
