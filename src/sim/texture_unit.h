// The arithmetic of a GPU's texture unit: which texels a coordinate takes, and how they are weighed. It
// follows an H200 bit for bit.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "support/texture.h"

namespace surefuse::sim {

using TexelIndex = std::array<uint32_t, 3>;

/// The corners of a cube of texels, x fastest.
inline constexpr int kCorners = 8;

struct Tap {
  std::optional<TexelIndex> texel;  ///< Absent on the border.
  uint32_t weight = 0;              ///< In 256ths.
  bool counts = false;              ///< Its weight was not zero before it was rounded.
};

using Taps = std::array<Tap, kCorners>;

/// The last index of each texel is 0 in a layered image.
Taps linear_taps(const Image& image, const Sampler& sampler, std::array<float, 3> coordinates);
Tap nearest_tap(const Image& image, const Sampler& sampler, std::array<float, 3> coordinates);

// A channel is given as the bits that memory holds, and returned as the bits of a register.

uint32_t border_channel(TexelFormat format, const Sampler& sampler, uint32_t channel);
uint32_t convert_channel(TexelFormat format, const Sampler& sampler, uint32_t bits);
uint32_t gather_channel(TexelFormat format, const Sampler& sampler, uint32_t bits);
uint32_t filter_channel(TexelFormat format, const Taps& taps, const std::array<uint32_t, kCorners>& bits);

}  // namespace surefuse::sim
