#include "intercept/cuda_abi.h"

#include <algorithm>

namespace surefuse::intercept::abi {
namespace {

using Kind = TexelFormat::Kind;

struct FormatRow {
  int code;
  Kind kind;
  std::uint32_t bits;
};

constexpr FormatRow kFormats[] = {{0x01, Kind::Unsigned, 8},  {0x02, Kind::Unsigned, 16},
                                  {0x03, Kind::Unsigned, 32}, {0x08, Kind::Signed, 8},
                                  {0x09, Kind::Signed, 16},   {0x0a, Kind::Signed, 32},
                                  {0x10, Kind::Float, 16},    {0x20, Kind::Float, 32}};

/// One that is out of range becomes one that no GPU allows.
std::uint32_t narrowed(std::size_t extent) { return std::clamp<std::size_t>(extent, 1, UINT32_MAX); }

}  // namespace

ArrayFormat ArrayFormat::of(TexelFormat format) {
  for (const FormatRow& row : kFormats) {
    if (row.kind == format.kind && row.bits == format.bits) return {row.code, format.channels};
  }
  return {};
}

std::optional<TexelFormat> ArrayFormat::plain() const {
  for (const FormatRow& row : kFormats) {
    const TexelFormat format{row.kind, row.bits, channels};
    if (row.code == code && format.is_valid()) return format;
  }
  return std::nullopt;
}

ArrayDescriptor ArrayDescriptor::of(const Image& image) {
  const auto [width, height, depth] = image.extents;
  return {{width, image.axes > 1 ? height : 0, image.axes > 2 || image.is_layered ? depth : 0},
          ArrayFormat::of(image.format),
          image.is_layered ? kArrayIsLayered : 0};
}

std::optional<Image> ArrayDescriptor::image() const {
  const std::optional<TexelFormat> plain = format.plain();
  if (!plain || (flags & kArrayIsCubemap) != 0) return std::nullopt;
  Image image{.format = *plain,
              .is_layered = (flags & kArrayIsLayered) != 0,
              .extents = {narrowed(extent.width), narrowed(extent.height), narrowed(extent.depth)}};
  image.axes = extent.depth != 0 && !image.is_layered ? 3 : extent.height != 0 ? 2 : 1;
  image.pitch = image.row_bytes();
  return image;
}

std::optional<Image> image_of(const Resource<ArrayFormat>& resource) {
  const std::optional<TexelFormat> format = resource.format.plain();
  if (!format) return std::nullopt;
  if (resource.kind == kPitched)
    return Image{
        Image::Storage::Pitched, *format, 2, false, {narrowed(resource.width), narrowed(resource.height), 1},
        resource.pitch};
  Image image{Image::Storage::Linear, *format, 1, false, {narrowed(resource.width / format->bytes()), 1, 1}};
  image.pitch = image.row_bytes();
  return image;
}

Resource<ArrayFormat> resource_of(const Texture& texture) {
  const Image& image = texture.image;
  if (image.storage == Image::Storage::Array) return {kArray, texture.memory};
  if (image.storage == Image::Storage::Linear)
    return {kLinear, texture.memory, ArrayFormat::of(image.format), image.row_bytes()};
  return {kPitched,         texture.memory,   ArrayFormat::of(image.format),
          image.extents[0], image.extents[1], image.pitch};
}

TextureDescriptor TextureDescriptor::of(const Sampler& sampler) {
  TextureDescriptor descriptor{.filter = sampler.is_linear, .border = sampler.border};
  for (int axis = 0; axis < 3; ++axis)
    descriptor.address_modes[axis] = static_cast<int>(sampler.address_modes[axis]);
  descriptor.flags = (sampler.normalizes_values ? 0 : kReadsIntegers) |
                     (sampler.normalizes_coordinates ? kNormalizesCoordinates : 0) |
                     (sampler.is_srgb ? kSrgb : 0);
  return descriptor;
}

Sampler TextureDescriptor::sampler(TexelFormat format) const {
  Sampler sampler{
      .is_linear = filter != 0,
      .normalizes_coordinates = (flags & kNormalizesCoordinates) != 0,
      .normalizes_values = (flags & kReadsIntegers) == 0 && format.kind != Kind::Float && format.bits < 32,
      .is_srgb = (flags & kSrgb) != 0,
      .border = border};
  for (int axis = 0; axis < 3; ++axis)
    sampler.address_modes[axis] = static_cast<Sampler::AddressMode>(address_modes[axis] & 3);
  return sampler;
}

files::TiledMap tiled_map(int element, std::uint32_t rank, const std::uint64_t* extents,
                          const std::uint64_t* strides, const std::uint32_t* box,
                          const std::uint32_t* element_strides, std::array<int, 4> options) {
  const auto [interleave, swizzle, promotion, fill] = options;
  return {element,
          {extents, extents + rank},
          {strides, strides + rank - 1},
          {box, box + rank},
          {element_strides, element_strides + rank},
          interleave,
          swizzle,
          promotion,
          fill};
}

}  // namespace surefuse::intercept::abi
