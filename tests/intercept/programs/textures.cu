// The bits of texture lookups: each format on each kind of storage, with both filters and every address mode.
#include <cmath>
#include <cstring>

#include "common.cuh"

enum Storage {
  kLine,
  kPlane,
  kVolume,
  kLayeredLines,
  kLayeredPlanes,
  kPitched,
  kGathered,
  kLinear,
  kStorages
};
constexpr int kSamples = 256;

__global__ void sample(cudaTextureObject_t texture, Storage storage, const float4* coordinates,
                       float4* results) {
  const float4 at = coordinates[threadIdx.x];
  const int index = threadIdx.x;
  results[index] = storage == kLine            ? tex1D<float4>(texture, at.x)
                   : storage == kVolume        ? tex3D<float4>(texture, at.x, at.y, at.z)
                   : storage == kLayeredLines  ? tex1DLayered<float4>(texture, at.x, index % 4)
                   : storage == kLayeredPlanes ? tex2DLayered<float4>(texture, at.x, at.y, index % 4)
                   : storage == kGathered      ? tex2Dgather<float4>(texture, at.x, at.y, 0)
                   : storage == kLinear        ? tex1Dfetch<float4>(texture, index % 16 - 1)
                                               : tex2D<float4>(texture, at.x, at.y);
}

struct Format {
  const char* name;
  cudaChannelFormatKind kind;
  int bits, channels;
  bool is_normalized;
  bool has_special_values;
};

/// Floats lie within a few powers of two, so that several texels of a sum matter.
std::vector<unsigned char> random_texels(Format format, size_t bytes) {
  std::vector<unsigned char> texels = random_numbers<unsigned char>(bytes, 256);
  const size_t size = format.bits / 8;
  for (size_t top = size - 1; format.kind == cudaChannelFormatKindFloat && top < bytes; top += size)
    texels[top] = (texels[top] & (size == 4 ? 0x87 : 0x9f)) + (size == 4 ? 0x3c : 0x30);
  constexpr float kSpecial[] = {0,         -0.f, -0.f,   1,       -1.5f,   INFINITY,
                                -INFINITY, NAN,  1e-40f, -2e-38f, 3.4e38f, 1e-9f};
  for (size_t at = 0; format.has_special_values && at < bytes; at += size)
    std::memcpy(&texels[at], &kSpecial[next_random() % 12], size);
  return texels;
}

cudaResourceDesc make_resource(Format format, Storage storage, cudaExtent extent) {
  const int bits = format.bits;
  const auto channels =
      cudaCreateChannelDesc(bits, format.channels > 1 ? bits : 0, format.channels > 2 ? bits : 0,
                            format.channels > 2 ? bits : 0, format.kind);
  const size_t row = extent.width * format.channels * bits / 8;
  const cudaExtent whole{extent.width, extent.height + (extent.height == 0),
                         extent.depth + (extent.depth == 0)};
  std::vector<unsigned char> texels = random_texels(format, row * whole.height * whole.depth);
  cudaResourceDesc resource{};
  if (storage == kLinear) {
    resource.resType = cudaResourceTypeLinear;
    resource.res.linear = {upload(texels), channels, row};
  } else if (storage == kPitched) {
    resource.resType = cudaResourceTypePitch2D;
    auto& pitched = resource.res.pitch2D = {nullptr, channels, extent.width, extent.height};
    CHECK(cudaMallocPitch(&pitched.devPtr, &pitched.pitchInBytes, row, extent.height));
    CHECK(cudaMemcpy2D(pitched.devPtr, pitched.pitchInBytes, texels.data(), row, row, extent.height,
                       cudaMemcpyHostToDevice));
  } else {
    const unsigned flags = storage == kGathered       ? cudaArrayTextureGather
                           : storage >= kLayeredLines ? cudaArrayLayered
                                                      : 0;
    CHECK(cudaMalloc3DArray(&resource.res.array.array, &channels, extent, flags));
    const cudaMemcpy3DParms copy{.srcPtr = {texels.data(), row, whole.width, whole.height},
                                 .dstArray = resource.res.array.array,
                                 .extent = whole,
                                 .kind = cudaMemcpyHostToDevice};
    CHECK(cudaMemcpy3D(&copy));
  }
  return resource;
}

unsigned look_up(Format format, Storage storage, cudaExtent extent) {
  unsigned hash = 0;
  const cudaResourceDesc resource = make_resource(format, storage, extent);
  const bool can_filter =
      (format.kind == cudaChannelFormatKindFloat || format.is_normalized) && storage != kLinear;
  for (int choice = 0; choice < (storage == kLinear ? 1 : can_filter ? 16 : 8); ++choice) {
    cudaTextureDesc sampler{.filterMode = cudaTextureFilterMode(choice / 8),
                            .readMode = cudaTextureReadMode(format.is_normalized),

                            .normalizedCoords = choice / 4 % 2};
    for (int axis = 0; axis < 3; ++axis)
      sampler.addressMode[axis] = cudaTextureAddressMode((choice + axis) % 4);
    for (float& channel : sampler.borderColor) channel = next_random() % 22000 / 1e4f - 1.1f;
    const auto coordinate = [&](size_t size) {
      return (static_cast<int>(next_random() % 300000) - 100000) / 1e5f *
             (sampler.normalizedCoords ? 1 : size);
    };
    std::vector<float4> coordinates(kSamples);
    for (float4& at : coordinates)
      at = {coordinate(extent.width), coordinate(extent.height), coordinate(extent.depth)};

    cudaTextureObject_t texture;
    CHECK(cudaCreateTextureObject(&texture, &resource, &sampler, nullptr));
    static float4* const results = allocate<float4>(kSamples);
    sample<<<1, kSamples>>>(texture, storage, upload(coordinates), results);
    hash = digest(download(results, kSamples), hash);
    CHECK(cudaDestroyTextureObject(texture));
  }
  return hash;
}

int main() {
  constexpr auto kFloat = cudaChannelFormatKindFloat, kSigned = cudaChannelFormatKindSigned,
                 kUnsigned = cudaChannelFormatKindUnsigned;
  constexpr Format kFormats[] = {{"f32", kFloat, 32, 1},
                                 {"f32x4", kFloat, 32, 4},
                                 {"special", kFloat, 32, 2, false, true},
                                 {"f16x2", kFloat, 16, 2},
                                 {"unorm8x4", kUnsigned, 8, 4, true},
                                 {"snorm8x4", kSigned, 8, 4, true},
                                 {"unorm16", kUnsigned, 16, 1, true},
                                 {"snorm16x2", kSigned, 16, 2, true},
                                 {"u8", kUnsigned, 8, 1},
                                 {"s16x4", kSigned, 16, 4},
                                 {"s32x2", kSigned, 32, 2}};
  constexpr cudaExtent kExtents[] = {{37, 0, 0}, {13, 6, 0}, {5, 4, 7},  {11, 0, 4},
                                     {6, 5, 4},  {13, 6, 0}, {13, 6, 0}, {12, 0, 0}};
  for (const Format& format : kFormats) {
    std::printf("%-10s", format.name);
    for (int storage = 0; storage < kStorages; ++storage)
      std::printf(" %08x", look_up(format, Storage(storage), kExtents[storage]));
    std::printf("\n");
  }
  // A coordinate keeps more bits in a larger image.
  for (size_t width : {8191, 8193, 65535, 65537})
    std::printf("%08x ", look_up(kFormats[0], kPlane, {width, 3, 0}));
  for (size_t depth : {2300, 2301}) std::printf("%08x ", look_up(kFormats[0], kVolume, {7, 3, depth}));
  std::printf("%08x\n", look_up(kFormats[0], kPlane, {3, 9001, 0}));
}
