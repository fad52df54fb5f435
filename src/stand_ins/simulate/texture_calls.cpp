// Calls about arrays, textures, surfaces and tensor maps.
#include <algorithm>
#include <cstring>

#include "stand_ins/simulate/runtime_abi.h"
#include "stand_ins/simulate/stand_in.h"
#include "support/error.h"

namespace surefuse::intercept {
namespace {

using abi::ArrayFormat;
using abi::ChannelFormat;
using std::size_t;
using Handle = std::uint64_t;
using DriverResource = abi::Resource<ArrayFormat>;
using RuntimeResource = abi::Resource<ChannelFormat>;

constexpr int kNoChannelKind = 3;

[[noreturn]] void lack(std::string_view what) {
  fail("the program uses {}, which the simulator lacks", what);
}

ArrayFormat format_of(ChannelFormat given) {
  if (given.kind > kNoChannelKind) lack("a packed, normalized or compressed channel format");
  const auto channels = static_cast<std::uint32_t>(std::ranges::count(given.bits, given.bits[0]));
  const TexelFormat format{static_cast<TexelFormat::Kind>(given.kind),
                           static_cast<std::uint32_t>(given.bits[0]), channels};
  if (!format.is_valid() || std::count(given.bits.begin() + channels, given.bits.end(), 0) != 4 - channels)
    refuse(abi::kInvalidChannels, "a texel has 1, 2 or 4 channels of 8, 16 or 32 bits each, and not ({})",
           join(given.bits, ", "));
  return ArrayFormat::of(format);
}

ChannelFormat channels_of(TexelFormat format) {
  ChannelFormat result{.kind = static_cast<int>(format.kind)};
  std::fill_n(result.bits.begin(), format.channels, format.bits);
  return result;
}

Address create_array(StandIn& s, const abi::ArrayDescriptor& descriptor) {
  const std::optional<Image> image = descriptor.image();
  if (!image) lack("a cubemap, or an array of a packed or compressed format");
  if (descriptor.extent.width == 0) refuse(abi::kInvalidValue, "the array has no width");
  return s.gpu.create_array(*image);
}

void describe_array(const Image& image, ChannelFormat* format, abi::Extent* extent, unsigned* flags) {
  const auto descriptor = abi::ArrayDescriptor::of(image);
  if (format != nullptr) *format = channels_of(image.format);
  if (extent != nullptr) *extent = descriptor.extent;
  if (flags != nullptr) *flags = descriptor.flags;
}

Texture surface_of(StandIn& s, const DriverResource& resource) {
  if (resource.kind == abi::kArray) return {s.gpu.memory.image_of(resource.memory), {}, resource.memory};
  if (resource.kind != abi::kLinear && resource.kind != abi::kPitched)
    refuse(abi::kInvalidValue, "the resource is of no known type");
  const std::optional<Image> image = abi::image_of(resource);
  if (!image) lack("a texture of a packed or compressed format");
  return {*image, {}, resource.memory};
}

Texture surface_of(StandIn& s, const RuntimeResource& given) {
  const bool has_format = given.kind == abi::kLinear || given.kind == abi::kPitched;
  return surface_of(
      s, DriverResource{given.kind, given.memory, has_format ? format_of(given.format) : ArrayFormat(),
                        given.width, given.height, given.pitch});
}

Sampler sampler_of(const abi::TextureDescriptor& given, TexelFormat format) { return given.sampler(format); }

Sampler sampler_of(const abi::RuntimeTextureDescriptor& given, TexelFormat format) {
  using Driver = abi::TextureDescriptor;
  if (given.reads_normalized != 0 && (format.kind == TexelFormat::Kind::Float || format.bits == 32))
    refuse(abi::kInvalidReadMode, "only integers of 8 or 16 bits can be read as normalized floats");
  const unsigned flags = (given.reads_normalized != 0 ? 0 : Driver::kReadsIntegers) |
                         (given.normalizes_coordinates != 0 ? Driver::kNormalizesCoordinates : 0) |
                         (given.is_srgb != 0 ? Driver::kSrgb : 0);
  return Driver{given.address_modes, given.filter, flags, {}, given.border}.sampler(format);
}

template <class Resource, class Descriptor>
Handle create_texture(StandIn& s, const Resource* resource, const Descriptor* descriptor, const void* view) {
  if (view != nullptr) lack("a resource view");
  Texture texture = surface_of(s, out(resource));
  texture.sampler = sampler_of(out(descriptor), texture.image.format);
  return s.gpu.create_texture(texture);
}

const Texture& texture_at(StandIn& s, Handle handle) {
  const Texture* texture = s.gpu.texture_of(handle);
  if (texture == nullptr) refuse(abi::kInvalidValue, "the object was never created, or has been destroyed");
  return *texture;
}

RuntimeResource resource_of(const Texture& texture) {
  const DriverResource resource = abi::resource_of(texture);
  return {resource.kind,  resource.memory, channels_of(texture.image.format),
          resource.width, resource.height, resource.pitch};
}

void encode(StandIn& s, void* result, const files::TiledMap& map, Address address) {
  const sim::EncodedTensorMap encoded = s.gpu.encode(map, address);
  std::memcpy(&out(static_cast<char*>(result)), encoded.data(), encoded.size());
  s.gpu.remember(result, map);
}

std::uint32_t checked_rank(std::uint32_t rank) {
  if (rank < 1 || rank > sim::TensorMap::kMostAxes)
    refuse(abi::kInvalidValue, "a tensor has 1 to 5 axes, and not {}", rank);
  return rank;
}

}  // namespace

SUREFUSE_EXPORT ChannelFormat cudaCreateChannelDesc(int x, int y, int z, int w, int kind) {
  return {{x, y, z, w}, kind};
}

SUREFUSE_CALL(cudaMallocArray,
              (Address * array, const ChannelFormat* format, size_t width, size_t height, unsigned flags),
              out(array) = create_array(s, {{width, height}, format_of(out(format)), flags}))
SUREFUSE_CALL(cudaMalloc3DArray,
              (Address * array, const ChannelFormat* format, abi::Extent extent, unsigned flags),
              out(array) = create_array(s, {extent, format_of(out(format)), flags}))
SUREFUSE_CALL(cuArrayCreate_v2, (Address * array, const abi::FlatArrayDescriptor* descriptor),
              out(array) = create_array(s, out(descriptor).widened()))
SUREFUSE_CALL(cuArray3DCreate_v2, (Address * array, const abi::ArrayDescriptor* descriptor),
              out(array) = create_array(s, out(descriptor)))
SUREFUSE_CALL(cudaArrayGetInfo, (ChannelFormat * format, abi::Extent* extent, unsigned* flags, Address array),
              describe_array(s.gpu.memory.image_of(array), format, extent, flags))
SUREFUSE_CALL(cudaGetChannelDesc, (ChannelFormat * format, Address array),
              out(format) = channels_of(s.gpu.memory.image_of(array).format))
SUREFUSE_CALL(cuArray3DGetDescriptor_v2, (abi::ArrayDescriptor * descriptor, Address array),
              out(descriptor) = abi::ArrayDescriptor::of(s.gpu.memory.image_of(array)))

SUREFUSE_CALL(cudaCreateTextureObject,
              (Handle * handle, const RuntimeResource* resource,
               const abi::RuntimeTextureDescriptor* descriptor, const void* view),
              out(handle) = create_texture(s, resource, descriptor, view))
SUREFUSE_CALL(cuTexObjectCreate,
              (Handle * handle, const DriverResource* resource, const abi::TextureDescriptor* descriptor,
               const void* view),
              out(handle) = create_texture(s, resource, descriptor, view))
SUREFUSE_CALL(cudaCreateSurfaceObject, (Handle * handle, const RuntimeResource* resource),
              out(handle) = s.gpu.create_texture(surface_of(s, out(resource))))
SUREFUSE_CALL(cuSurfObjectCreate, (Handle * handle, const DriverResource* resource),
              out(handle) = s.gpu.create_texture(surface_of(s, out(resource))))
SUREFUSE_CALLS(cudaGetTextureObjectResourceDesc, cudaGetSurfaceObjectResourceDesc,
               (RuntimeResource * resource, Handle handle),
               out(resource) = resource_of(texture_at(s, handle)))
// The object is already forgotten if its array was freed first, which a GPU allows.
SUREFUSE_CALLS(cudaDestroyTextureObject, cuTexObjectDestroy, (Handle handle),
               s.gpu.forget(handle | kHandleMark))
SUREFUSE_CALLS(cudaDestroySurfaceObject, cuSurfObjectDestroy, (Handle handle),
               s.gpu.forget(handle | kHandleMark))

SUREFUSE_CALL(cuTensorMapEncodeTiled,
              (void* map, int element, std::uint32_t rank, Address address, const std::uint64_t* extents,
               const std::uint64_t* strides, const std::uint32_t* box, const std::uint32_t* element_strides,
               int interleave, int swizzle, int promotion, int fill),
              encode(s, map,
                     abi::tiled_map(element, checked_rank(rank), &out(extents),
                                    rank > 1 ? &out(strides) : strides, &out(box), &out(element_strides),
                                    {interleave, swizzle, promotion, fill}),
                     address))
SUREFUSE_CALL(cuTensorMapReplaceAddress, (Address * map, Address address), out(map) = address)

}  // namespace surefuse::intercept
