#include "files/intercepted.h"

#include <algorithm>
#include <charconv>
#include <limits>

#include "files/json.h"
#include "support/error.h"

namespace surefuse::files {
namespace {

// In the order of their enumerations.
constexpr std::array<std::string_view, 3> kChannelKinds{"signed", "unsigned", "float"};
constexpr std::array<std::string_view, 3> kStorages{"array", "linear", "pitched"};
constexpr std::array<std::string_view, 4> kAddressModes{"wrap", "clamp", "mirror", "border"};

template <class T>
T read_number(const Json& json) {
  const std::int64_t number = as_integer(json);
  if (number < 0 ||
      static_cast<std::uint64_t>(number) > static_cast<std::uint64_t>(std::numeric_limits<T>::max()))
    fail("{} is out of range", number);
  return static_cast<T>(number);
}

template <class T>
std::vector<T> read_numbers(const Json& json, std::size_t count) {
  if (as_list(json).size() != count) fail("expected a list of {}", count);
  std::vector<T> numbers;
  for (const Json& item : as_list(json)) numbers.push_back(read_number<T>(item));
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
  const auto found = std::ranges::find(words, as_string(json));
  if (found == words.end()) fail("'{:.40}' is not one of {}", as_string(json), join(words, ", "));
  return static_cast<Enum>(found - words.begin());
}

Json sampler_json(const Sampler& sampler) {
  const auto spell = [](Sampler::AddressMode mode) { return kAddressModes[static_cast<int>(mode)]; };
  return Json::object({{"address_modes", json_list(sampler.address_modes, spell)},
                       {"linear", sampler.is_linear},
                       {"normalized_coordinates", sampler.normalizes_coordinates},
                       {"normalized_values", sampler.normalizes_values},
                       {"srgb", sampler.is_srgb},
                       {"border_bits", sampler.border}});
}

Sampler read_sampler(const Json& json) {
  Sampler sampler{{},
                  as_bool(member(json, "linear")),
                  as_bool(member(json, "normalized_coordinates")),
                  as_bool(member(json, "normalized_values")),
                  as_bool(member(json, "srgb")),
                  read_array<4>(member(json, "border_bits"))};
  const std::vector<Json>& modes = as_list(member(json, "address_modes"));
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
                       {"extents", image.extents},
                       {"pitch", image.pitch}});
}

Image read_image(const Json& json) {
  const Image image{read_word<Image::Storage>(member(json, "storage"), kStorages),
                    {read_word<TexelFormat::Kind>(member(json, "kind"), kChannelKinds),
                     read_number<std::uint32_t>(member(json, "bits")),
                     read_number<std::uint32_t>(member(json, "channels"))},
                    read_number<std::uint32_t>(member(json, "axes")),
                    as_bool(member(json, "layered")),
                    read_array<3>(member(json, "extents")),
                    read_number<std::uint64_t>(member(json, "pitch"))};
  if (!image.format.is_valid() || image.axes < 1 || image.axes > 3 ||
      std::ranges::count(image.extents, 0) != 0 || image.pitch < image.row_bytes())
    fail("no texture has this image");
  return image;
}

Json map_json(const TiledMap& map) {
  return Json::object({{"element", map.element},
                       {"extents", map.extents},
                       {"strides", map.strides},
                       {"box", map.box},
                       {"element_strides", map.element_strides},
                       {"interleave", map.interleave},
                       {"swizzle", map.swizzle},
                       {"promotion", map.promotion},
                       {"fill", map.fill}});
}

TiledMap read_tiled_map(const Json& json) {
  const std::size_t rank = as_list(member(json, "extents")).size();
  if (rank < 1 || rank > 5) fail("a tensor map has 1 to 5 axes");
  return {read_number<std::uint8_t>(member(json, "element")),
          read_numbers<std::uint64_t>(member(json, "extents"), rank),
          read_numbers<std::uint64_t>(member(json, "strides"), rank - 1),
          read_numbers<std::uint32_t>(member(json, "box"), rank),
          read_numbers<std::uint32_t>(member(json, "element_strides"), rank),
          read_number<std::uint8_t>(member(json, "interleave")),
          read_number<std::uint8_t>(member(json, "swizzle")),
          read_number<std::uint8_t>(member(json, "promotion")),
          read_number<std::uint8_t>(member(json, "fill"))};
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
  argument["byte_offset"] = reference.byte_offset;
  if (reference.texture) argument["image"] = image_json(reference.texture->image);
  if (reference.texture && reference.texture->sampler)
    argument["sampler"] = sampler_json(*reference.texture->sampler);
  if (reference.map) argument["tensor_map"] = map_json(*reference.map);
  if (!reference.variable.empty()) argument["variable"] = reference.variable;
}

Reference read_reference(const Json& argument) {
  Reference reference{read_number<std::int64_t>(member(argument, "byte_offset"))};
  if (const Json* image = find_member(argument, "image")) {
    const Json* sampler = find_member(argument, "sampler");
    reference.texture = {read_image(*image), sampler ? std::optional(read_sampler(*sampler)) : std::nullopt};
  }
  if (const Json* map = find_member(argument, "tensor_map")) reference.map = read_tiled_map(*map);
  if (const Json* variable = find_member(argument, "variable")) reference.variable = as_string(*variable);
  return reference;
}

void add_to_json(Json& launch, const InterceptedLaunch& intercepted) {
  if (intercepted.cluster) launch["cluster"] = *intercepted.cluster;
  launch["cooperative"] = intercepted.is_cooperative;
  launch["symbol"] = intercepted.symbol;
  launch["code"] = intercepted.code_files;
  launch["parameters"] = json_list(intercepted.parameters, parameter_json);
}

InterceptedLaunch read_intercepted(const Json& launch) {
  InterceptedLaunch intercepted{as_string(member(launch, "symbol")),
                                {},
                                read_array<3>(member(launch, "grid")),
                                read_array<3>(member(launch, "block"))};
  if (const Json* cluster = find_member(launch, "cluster")) intercepted.cluster = read_array<3>(*cluster);
  intercepted.is_cooperative = as_bool(member(launch, "cooperative"));
  for (const Json& file : as_list(member(launch, "code"))) {
    if (as_string(file).find_first_of(std::string_view("/\0", 2)) != std::string::npos)
      fail("'{:.40}' is not a file of the dump", as_string(file));
    intercepted.code_files.push_back(as_string(file));
  }
  std::int64_t end = 0;
  for (const Json& item : as_list(member(launch, "parameters"))) {
    const auto& [offset, bytes] = intercepted.parameters.emplace_back(
        InterceptedLaunch::Parameter{read_number<std::uint16_t>(member(item, "offset")),
                                     read_hexadecimal(as_string(member(item, "bytes")))});
    if (offset < end) fail("the parameters overlap");
    end = offset + std::ssize(bytes);
  }
  return intercepted;
}

}  // namespace surefuse::files
