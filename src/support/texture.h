// What CUDA's texture and surface objects describe, as plain values.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

namespace surefuse {

struct TexelFormat {
  enum class Kind : std::uint8_t { Signed, Unsigned, Float };  // numbered as the runtime's are

  Kind kind = Kind::Float;
  std::uint32_t bits = 32;  // of a channel
  std::uint32_t channels = 1;

  std::uint32_t bytes() const { return bits / 8 * channels; }
  bool is_valid() const {
    return kind <= Kind::Float && (bits == 32 || bits == 16 || (bits == 8 && kind != Kind::Float)) &&
           (channels == 1 || channels == 2 || channels == 4);
  }
  bool operator==(const TexelFormat&) const = default;
};

/// Texels in rows, which make slices or layers.
struct Image {
  enum class Storage : std::uint8_t { Array, Linear, Pitched };

  Storage storage = Storage::Array;
  TexelFormat format;
  std::uint32_t axes = 1;
  bool is_layered = false;
  std::array<std::uint32_t, 3> extents{1, 1, 1};  // the last counts the layers, if there are any
  std::uint64_t pitch = 0;                        // bytes from one row to the next

  std::uint64_t row_bytes() const { return std::uint64_t{extents[0]} * format.bytes(); }
  std::uint64_t rows() const { return std::uint64_t{extents[1]} * extents[2]; }
  /// From the first texel to the end of the last.
  std::uint64_t span_bytes() const { return (rows() - 1) * pitch + row_bytes(); }
  bool operator==(const Image&) const = default;
};

struct Sampler {
  enum class AddressMode : std::uint8_t { Wrap, Clamp, Mirror, Border };  // numbered as CUDA's are

  std::array<AddressMode, 3> address_modes{};
  bool is_linear = false;  // or else it takes the nearest texel
  bool normalizes_coordinates = false;
  bool normalizes_values = false;  // integers are read as floats from 0 or -1 to 1
  bool is_srgb = false;
  std::array<std::uint32_t, 4> border{};  // the bits of four floats

  bool operator==(const Sampler&) const = default;
};

/// Without a sampler it is a surface.
struct Texture {
  Image image;
  std::optional<Sampler> sampler;
  std::uint64_t memory = 0;  // the first texel's address, or the handle of its array

  bool operator==(const Texture&) const = default;
};

}  // namespace surefuse
