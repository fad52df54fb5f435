#include "files/intercepted.h"

#include <algorithm>
#include <charconv>
#include <limits>

#include "support/error.h"

namespace surefuse::files {
namespace {

// In the order of their enumerations.
constexpr std::array<std::string_view, 3> kChannelKinds{"signed", "unsigned", "float"};
constexpr std::array<std::string_view, 3> kStorages{"array", "linear", "pitched"};
constexpr std::array<std::string_view, 4> kAddressModes{"wrap", "clamp", "mirror", "border"};

template <class T>
T read_number(const Json& json) {
  const std::int64_t number = json.integer();
  if (number < 0 ||
      static_cast<std::uint64_t>(number) > static_cast<std::uint64_t>(std::numeric_limits<T>::max()))
    fail("{} is out of range", number);
  return static_cast<T>(number);
}

template <class T>
std::vector<T> read_numbers(const Json& json, std::size_t count) {
  if (json.items().size() != count) fail("expected a list of {}", count);
  std::vector<T> numbers;
  for (const Json& item : json.items()) numbers.push_back(read_number<T>(item));
  return numbers;
}

template <std::size_t kCount>
std::array<std::uint32_t, kCount> read_array(const Json& json) {
  std::array<std::uint32_t, kCount> numbers{};
  std::ranges::copy(read_numbers<std::uint32_t>(json, kCount), numbers.begin());
  return numbers;
}

template <class Enum, std::size_t kCount>
Enum read_word(const Json& json, const std::array<std::string_view, kCount>& words) {
  const auto found = std::ranges::find(words, json.string());
  if (found == words.end()) fail("'{:.40}' is not one of {}", json.string(), join(words, ", "));
  return static_cast<Enum>(found - words.begin());
}

Json sampler_json(const Sampler& sampler) {
  const auto spell = [](Sampler::AddressMode mode) { return kAddressModes[static_cast<int>(mode)]; };
  return Json::object({{"address_modes", Json::list(sampler.address_modes, spell)},
                       {"linear", sampler.is_linear},
                       {"normalized_coordinates", sampler.normalizes_coordinates},
                       {"normalized_values", sampler.normalizes_values},
                       {"srgb", sampler.is_srgb},
                       {"border_bits", Json::list(sampler.border)}});
}

Sampler read_sampler(const Json& json) {
  Sampler sampler{{},
                  json["linear"].boolean(),
                  json["normalized_coordinates"].boolean(),
                  json["normalized_values"].boolean(),
                  json["srgb"].boolean(),
                  read_array<4>(json["border_bits"])};
  const std::vector<Json>& modes = json["address_modes"].items();
  if (modes.size() != sampler.address_modes.size()) fail("a texture has three address modes");
  for (std::size_t axis = 0; axis < modes.size(); ++axis)
    sampler.address_modes[axis] = read_word<Sampler::AddressMode>(modes[axis], kAddressModes);
  return sampler;
}

Json image_json(const Image& image) {
  return Json::object({{"storage", kStorages[static_cast<int>(image.storage)]},
                       {"kind", kChannelKinds[static_cast<int>(image.format.kind)]},
                       {"bits", image.format.bits},
                       {"channels", image.format.channels},
                       {"axes", image.axes},
                       {"layered", image.is_layered},
                       {"extents", Json::list(image.extents)},
                       {"pitch", image.pitch}});
}

Image read_image(const Json& json) {
  const Image image{read_word<Image::Storage>(json["storage"], kStorages),
                    {read_word<TexelFormat::Kind>(json["kind"], kChannelKinds),
                     read_number<std::uint32_t>(json["bits"]), read_number<std::uint32_t>(json["channels"])},
                    read_number<std::uint32_t>(json["axes"]),
                    json["layered"].boolean(),
                    read_array<3>(json["extents"]),
                    read_number<std::uint64_t>(json["pitch"])};
  if (!image.format.is_valid() || image.axes < 1 || image.axes > 3 ||
      std::ranges::count(image.extents, 0) != 0 || image.pitch < image.row_bytes())
    fail("no texture has this image");
  return image;
}

Json map_json(const TiledMap& map) {
  return Json::object({{"element", map.element},
                       {"extents", Json::list(map.extents)},
                       {"strides", Json::list(map.strides)},
                       {"box", Json::list(map.box)},
                       {"element_strides", Json::list(map.element_strides)},
                       {"interleave", map.interleave},
                       {"swizzle", map.swizzle},
                       {"promotion", map.promotion},
                       {"fill", map.fill}});
}

TiledMap read_tiled_map(const Json& json) {
  const std::size_t rank = json["extents"].items().size();
  if (rank < 1 || rank > 5) fail("a tensor map has 1 to 5 axes");
  return {read_number<std::uint8_t>(json["element"]),
          read_numbers<std::uint64_t>(json["extents"], rank),
          read_numbers<std::uint64_t>(json["strides"], rank - 1),
          read_numbers<std::uint32_t>(json["box"], rank),
          read_numbers<std::uint32_t>(json["element_strides"], rank),
          read_number<std::uint8_t>(json["interleave"]),
          read_number<std::uint8_t>(json["swizzle"]),
          read_number<std::uint8_t>(json["promotion"]),
          read_number<std::uint8_t>(json["fill"])};
}

Json parameter_json(const InterceptedLaunch::Parameter& parameter) {
  const auto spell = [](unsigned char byte) { return formatted("{:02x}", byte); };
  return Json::object({{"offset", parameter.offset}, {"bytes", join(parameter.bytes, "", spell)}});
}

std::string read_hexadecimal(const std::string& digits) {
  std::string bytes;
  for (std::size_t i = 0; i < digits.size(); i += 2) {
    unsigned char byte = 0;
    if (i + 2 > digits.size() || std::from_chars(&digits[i], &digits[i + 2], byte, 16).ptr != &digits[i + 2])
      fail("'{:.40}' is not hexadecimal bytes", digits);
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

}  // namespace

void add_to_json(Json& argument, const Reference& reference) {
  argument.add("byte_offset", reference.byte_offset);
  if (reference.texture) argument.add("image", image_json(reference.texture->image));
  if (reference.texture && reference.texture->sampler)
    argument.add("sampler", sampler_json(*reference.texture->sampler));
  if (reference.map) argument.add("tensor_map", map_json(*reference.map));
  if (!reference.variable.empty()) argument.add("variable", reference.variable);
}

Reference read_reference(const Json& argument) {
  Reference reference{read_number<std::int64_t>(argument["byte_offset"])};
  if (const Json* image = argument.find("image")) {
    const Json* sampler = argument.find("sampler");
    reference.texture = {read_image(*image), sampler ? std::optional(read_sampler(*sampler)) : std::nullopt};
  }
  if (const Json* map = argument.find("tensor_map")) reference.map = read_tiled_map(*map);
  if (const Json* variable = argument.find("variable")) reference.variable = variable->string();
  return reference;
}

void add_to_json(Json& launch, const InterceptedLaunch& intercepted) {
  if (intercepted.cluster) launch.add("cluster", Json::list(*intercepted.cluster));
  launch.add("cooperative", intercepted.is_cooperative);
  launch.add("symbol", intercepted.symbol);
  launch.add("code", Json::list(intercepted.code_files));
  launch.add("parameters", Json::list(intercepted.parameters, parameter_json));
}

InterceptedLaunch read_intercepted(const Json& launch) {
  InterceptedLaunch intercepted{
      launch["symbol"].string(), {}, read_array<3>(launch["grid"]), read_array<3>(launch["block"])};
  if (const Json* cluster = launch.find("cluster")) intercepted.cluster = read_array<3>(*cluster);
  intercepted.is_cooperative = launch["cooperative"].boolean();
  for (const Json& file : launch["code"].items()) {
    if (file.string().find_first_of(std::string_view("/\0", 2)) != std::string::npos)
      fail("'{:.40}' is not a file of the dump", file.string());
    intercepted.code_files.push_back(file.string());
  }
  std::int64_t end = 0;
  for (const Json& item : launch["parameters"].items()) {
    const auto& [offset, bytes] = intercepted.parameters.emplace_back(InterceptedLaunch::Parameter{
        read_number<std::uint16_t>(item["offset"]), read_hexadecimal(item["bytes"].string())});
    if (offset < end) fail("the parameters overlap");
    end = offset + std::ssize(bytes);
  }
  return intercepted;
}

}  // namespace surefuse::files
