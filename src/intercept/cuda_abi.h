// The structures and numbers of CUDA's runtime and driver, declared here so that building needs no toolkit. A
// test compares them with the toolkit's headers.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "intercept/gpu.h"

namespace surefuse::intercept::abi {

enum ErrorCode : int {
  kSuccess = 0,
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kInvalidPitch = 12,
  kInvalidSymbol = 13,
  kInvalidChannels = 20,
  kInvalidDirection = 21,
  kInvalidFilter = 26,
  kInvalidReadMode = 27,
  kInvalidFunction = 98,
  kInvalidDevice = 101,
  kInvalidPtx = 218,
  kFileNotFound = 301,
  kInvalidHandle = 400,
  kIllegalState = 401,
  kNotFound = 500,
  kLaunchTimeout = 702,
  kAssertionFailed = 710,
  kAlreadyRegistered = 712,
  kNotRegistered = 713,
  kLaunchFailed = 719,
  kCooperativeLaunchTooLarge = 720,
  kNotSupported = 801,
  kCaptureUnsupported = 900,
  kGraphUpdateFailed = 910,
  kInvalidClusterSize = 912,
};

inline constexpr std::uintptr_t kLegacyStream = 1;
inline constexpr std::uintptr_t kPerThreadStream = 2;

enum FunctionAttribute : int {
  kMostThreads = 0,
  kStaticSharedBytes = 1,
  kLocalBytes = 3,
  kRegisters = 4,
  kPtxVersion = 5,
  kBinaryVersion = 6,
  kMostDynamicSharedBytes = 8,
  kClusterWidth = 11,
  kClusterHeight = 12,
  kClusterDepth = 13,
  kAllowsLargeClusters = 14,
  kFunctionAttributes = 16,
};

struct LaunchAttribute {
  static constexpr int kCooperative = 2;
  static constexpr int kCluster = 4;

  int id = 0;
  alignas(8) std::array<std::uint32_t, 16> value{};
};

/// `CUlaunchConfig` with `unsigned`, and `cudaLaunchConfig_t` with `size_t`.
template <class Size>
struct LaunchConfig {
  Dim3 grid;
  Dim3 block;
  Size shared_bytes;
  Stream stream;
  const LaunchAttribute* attributes;
  unsigned attribute_count;

  /// Without the kernel and its parameters.
  Launch launch() const {
    Launch result{nullptr, grid, block, static_cast<std::uint32_t>(shared_bytes), stream};
    for (const auto& [id, value] : std::span(attributes, attribute_count)) {
      if (id == LaunchAttribute::kCooperative) result.is_cooperative = value[0] != 0;
      if (id == LaunchAttribute::kCluster) result.cluster = Dim3{value[0], value[1], value[2]};
    }
    return result;
  }
};

/// `cudaExtent`, or `cudaPos`. An array has 0 for an axis that it lacks.
struct Extent {
  std::size_t width = 0;
  std::size_t height = 0;
  std::size_t depth = 0;
};

inline constexpr unsigned kArrayIsLayered = 1;
inline constexpr unsigned kArrayHasSurfaces = 2;
inline constexpr unsigned kArrayIsCubemap = 4;

/// `CUarray_format` and the number of channels.
struct ArrayFormat {
  int code = 0;
  unsigned channels = 0;

  static ArrayFormat of(TexelFormat format);
  /// Nothing for a compressed, packed or planar one.
  std::optional<TexelFormat> plain() const;
};

/// `CUDA_ARRAY3D_DESCRIPTOR`
struct ArrayDescriptor {
  Extent extent;
  ArrayFormat format;
  unsigned flags = 0;

  static ArrayDescriptor of(const Image& image);
  /// Nothing for a cubemap, or a format that is not plain.
  std::optional<Image> image() const;
};

/// `CUDA_ARRAY_DESCRIPTOR`
struct FlatArrayDescriptor {
  std::size_t width;
  std::size_t height;
  ArrayFormat format;

  ArrayDescriptor widened() const { return {{width, height}, format}; }
};

enum ResourceKind : int { kArray, kMipmappedArray, kLinear, kPitched };

/// `CUDA_RESOURCE_DESC` with an `ArrayFormat`, and `cudaResourceDesc` with a `ChannelFormat`.
template <class Format>
struct Resource {
  ResourceKind kind = kArray;
  Address memory = 0;
  Format format{};
  std::size_t width = 0;  // in bytes, if it is linear
  std::size_t height = 0;
  std::size_t pitch = 0;
};

/// The driver checks that the rest is zero.
struct PaddedResource : Resource<ArrayFormat> {
  std::array<int, 24> reserved{};
};

/// For linear or pitched memory. Nothing if the format is not plain.
std::optional<Image> image_of(const Resource<ArrayFormat>& resource);
Resource<ArrayFormat> resource_of(const Texture& texture);

/// `CUDA_TEXTURE_DESC`
struct TextureDescriptor {
  static constexpr unsigned kReadsIntegers = 1;
  static constexpr unsigned kNormalizesCoordinates = 2;
  static constexpr unsigned kSrgb = 0x10;

  std::array<int, 3> address_modes{};
  int filter = 0;
  unsigned flags = 0;
  std::array<int, 5> mipmapping{};
  std::array<std::uint32_t, 4> border{};
  std::array<int, 12> reserved{};

  static TextureDescriptor of(const Sampler& sampler);
  Sampler sampler(TexelFormat format) const;
};

enum MemoryType : int { kHostMemory = 1, kDeviceMemory, kArrayMemory };

/// `CUDA_MEMCPY3D`
struct Copy {
  struct Side {
    Extent position;  // its x is in bytes
    std::size_t level = 0;
    int type = kDeviceMemory;
    const void* host = nullptr;
    Address device = 0;
    Address array = 0;
    void* reserved = nullptr;
    std::size_t pitch = 0;
    std::size_t height = 0;
  };

  Side from;
  Side to;
  Extent extent;  // its width is in bytes
};

/// From the arguments of `cuTensorMapEncodeTiled` that follow the map, but for the address.
files::TiledMap tiled_map(int element, std::uint32_t rank, const std::uint64_t* extents,
                          const std::uint64_t* strides, const std::uint32_t* box,
                          const std::uint32_t* element_strides, std::array<int, 4> options);

}  // namespace surefuse::intercept::abi
