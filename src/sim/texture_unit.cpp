#include "sim/texture_unit.h"

#include <algorithm>
#include <cmath>

#include "sim/float_format.h"
#include "sim/lanes.h"

namespace surefuse::sim {
namespace {

using Kind = TexelFormat::Kind;
using Mode = Sampler::AddressMode;

constexpr int kWeightBits = 8;
constexpr uint32_t kWhole = 1 << kWeightBits;
/// What a texel keeps below the last place of the largest in its slice.
constexpr int kGuardBits = 4;

Mode mode_of(const Sampler& sampler, int axis) {
  const Mode mode = sampler.address_modes[axis];
  return sampler.normalizes_coordinates || mode == Mode::Border ? mode : Mode::Clamp;
}

/// What a normalized coordinate keeps of its fraction.
int coordinate_bits(const Image& image) {
  constexpr uint32_t kShallow = 2300;
  const uint32_t size = std::max(image.extents[0], image.extents[1]);
  if (size > 1 << 16) return 23;
  return size > 1 << 13 || (image.axes == 3 && image.extents[2] > kShallow) ? 22 : 21;
}

/// In texels.
double position_of(const Image& image, const Sampler& sampler, int axis, float coordinate) {
  constexpr double kFar = 1 << 30;  // a float this large is an even number, so it repeats as 0 does
  const bool counts_as_zero = std::isnan(coordinate) || std::fpclassify(coordinate) == FP_SUBNORMAL;
  const double position = counts_as_zero ? 0 : std::clamp<double>(coordinate, -kFar, kFar);
  if (!sampler.normalizes_coordinates) return position;
  const int bits = coordinate_bits(image);
  return std::ldexp(std::floor(std::ldexp(position, bits)), -bits) * image.extents[axis];
}

std::optional<uint32_t> addressed(Mode mode, int64_t index, int64_t extent) {
  const int64_t in_two_periods = (index % (2 * extent) + 2 * extent) % (2 * extent);
  switch (mode) {
    case Mode::Wrap: return in_two_periods % extent;
    case Mode::Mirror: return std::min(in_two_periods, 2 * extent - 1 - in_two_periods);
    case Mode::Clamp: return std::clamp<int64_t>(index, 0, extent - 1);
    case Mode::Border: break;
  }
  return index >= 0 && index < extent ? std::optional<uint32_t>(index) : std::nullopt;
}

/// An array of one axis is sampled as one of two, at y = 0, unless it has layers.
int sampled_axes(const Image& image) { return image.axes == 1 && !image.is_layered ? 2 : image.axes; }

std::optional<TexelIndex> texel_at(const Image& image, const Sampler& sampler,
                                   std::array<int64_t, 3> indices) {
  TexelIndex texel{};
  for (int axis = 0; axis < sampled_axes(image); ++axis) {
    const auto index = addressed(mode_of(sampler, axis), indices[axis], image.extents[axis]);
    if (!index) return std::nullopt;
    texel[axis] = *index;
  }
  return texel;
}

uint32_t share(uint32_t weight, uint32_t fraction) { return (weight * fraction + kWhole / 2) >> kWeightBits; }

/// The whole is split along z, then x, then y, and rounded each time, so the weights always add up to it.
uint32_t weight_of(int corner, std::array<uint32_t, 3> fractions) {
  const bool is_right = (corner & 1) != 0;
  const bool is_lower = (corner & 2) != 0;
  const uint32_t slice = (corner & 4) != 0 ? fractions[2] : kWhole - fractions[2];
  const uint32_t column = is_right ? share(slice, fractions[0]) : slice - share(slice, fractions[0]);
  const uint32_t diagonal = share(column, is_right ? fractions[1] : kWhole - fractions[1]);
  return is_right == is_lower ? diagonal : column - diagonal;
}

uint32_t float_bits(double value) { return static_cast<uint32_t>(to_bits(static_cast<float>(value))); }

uint32_t widened_half(uint32_t bits) {
  if ((bits & kF16.nan()) <= kF16.largest() + 1) return float_bits(decode_float(kF16, bits));
  return (bits & kF16.sign()) << 16 | 0x7f800000 | (bits & low_bits(kF16.fraction_bits)) << 13;
}

int64_t integer_of(TexelFormat format, uint32_t bits) {
  return static_cast<int64_t>(extend(bits, format.bits, format.kind == Kind::Signed));
}

double largest_integer(Kind kind, uint32_t bits) {
  return static_cast<double>(low_bits(kind == Kind::Signed ? bits - 1 : bits));
}

uint32_t normalized(Kind kind, uint32_t bits, int64_t value) {
  return float_bits(std::max(static_cast<double>(value) / largest_integer(kind, bits), -1.0));
}

/// The result has 16 bits, whatever the texels have.
uint32_t filter_integers(TexelFormat format, const Taps& taps, const std::array<uint32_t, kCorners>& bits) {
  int64_t sum = 0;
  for (int i = 0; i < kCorners; ++i) sum += taps[i].weight * integer_of(format, bits[i]);
  if (format.bits == 16) return normalized(format.kind, 16, (sum + kWhole / 2) >> kWeightBits);
  // The top bits are repeated below, which scales 255 to 65535 and 127 to 32767.
  const int64_t below =
      format.kind == Kind::Unsigned ? (sum + kWhole / 2) >> kWeightBits : ((sum >> 4) * 257 + 1024) >> 11;
  return normalized(format.kind, 16, sum + below);
}

struct Slice {
  double sum = -0.0;
  int exponent = 0;  ///< Of its largest texel.
};

Slice filter_slice(FloatFormat format, const Tap* taps, const double* values) {
  Slice slice{.exponent = 1 - format.bias()};
  for (int i = 0; i < kCorners / 2; ++i) {
    if (taps[i].weight != 0 && std::isnormal(values[i]))
      slice.exponent = std::max(slice.exponent, std::ilogb(values[i]));
  }
  const double unit = std::ldexp(1, slice.exponent - format.fraction_bits - kGuardBits);
  for (int i = 0; i < kCorners / 2; ++i) {
    if (!taps[i].counts) continue;
    if (taps[i].weight == 0 && std::isnormal(values[i])) slice.sum += 0.0;  // which ends a negative zero
    slice.sum +=
        std::isfinite(values[i]) ? std::trunc(values[i] / unit) * unit * taps[i].weight / kWhole : values[i];
  }
  return slice;
}

/// The result is rounded to the texels' own format.
uint32_t filter_floats(FloatFormat format, const Taps& taps, const std::array<uint32_t, kCorners>& bits) {
  const bool is_half = format.fraction_bits == kF16.fraction_bits;
  std::array<double, kCorners> values{};
  for (int i = 0; i < kCorners; ++i)
    values[i] = decode_float(format, is_half ? bits[i] : format.flushed(bits[i]));
  const Slice near = filter_slice(format, &taps[0], &values[0]);
  const Slice far = filter_slice(format, &taps[kCorners / 2], &values[kCorners / 2]);
  double sum = near.sum;
  if (taps[kCorners / 2].counts) {
    // Two slices are aligned in steps of four bits, and cut off below.
    const int exponent = (std::max(near.exponent, far.exponent) + 3) & ~3;
    const double unit = std::ldexp(1, exponent - format.fraction_bits - kGuardBits - kWeightBits - 3);
    sum = (std::floor(near.sum / unit) + std::floor(far.sum / unit)) * unit;
  }
  const auto result = static_cast<uint32_t>(encode_float(format, sum, Rounding::NearestAway));
  return is_half ? widened_half(result) : static_cast<uint32_t>(format.flushed(result));
}

}  // namespace

Taps linear_taps(const Image& image, const Sampler& sampler, std::array<float, 3> coordinates) {
  std::array<int64_t, 3> first{};
  std::array<uint32_t, 3> fractions{};
  for (int axis = 0; axis < sampled_axes(image); ++axis) {
    const double position = position_of(image, sampler, axis, coordinates[axis]);
    const int64_t fixed = static_cast<int64_t>(std::floor(position * kWhole + 0.5)) - kWhole / 2;
    first[axis] = fixed >> kWeightBits;
    const bool is_clamped =
        mode_of(sampler, axis) == Mode::Clamp && (first[axis] < 0 || first[axis] + 1 >= image.extents[axis]);
    fractions[axis] = is_clamped ? 0 : fixed & (kWhole - 1);
  }
  Taps taps;
  for (int corner = 0; corner < kCorners; ++corner) {
    std::array<int64_t, 3> indices = first;
    bool counts = true;
    for (int axis = 0; axis < 3; ++axis) {
      if ((corner >> axis & 1) == 0) continue;
      ++indices[axis];
      counts = counts && fractions[axis] != 0;
    }
    taps[corner] = {texel_at(image, sampler, indices), weight_of(corner, fractions), counts};
  }
  return taps;
}

Tap nearest_tap(const Image& image, const Sampler& sampler, std::array<float, 3> coordinates) {
  std::array<int64_t, 3> indices{};
  for (int axis = 0; axis < sampled_axes(image); ++axis)
    indices[axis] = static_cast<int64_t>(std::floor(position_of(image, sampler, axis, coordinates[axis])));
  return {texel_at(image, sampler, indices), kWhole, true};
}

uint32_t border_channel(TexelFormat format, const Sampler& sampler, uint32_t channel) {
  const uint32_t bits = sampler.border[channel];
  const double value = from_bits<float>(bits);
  if (format.kind == Kind::Float && format.bits == 16)
    return std::isnan(value) ? (bits >> 16 & 0xfc00) | (bits >> 13 & 0x3ff)
                             : encode_float(kF16, value, Rounding::Zero);
  if (!sampler.normalizes_values) return bits;
  const double limited =
      std::isnan(value) ? 0 : std::clamp(value, format.kind == Kind::Signed ? -1.0 : 0.0, 1.0);
  // It is cut off four bits below the last place, and then rounded with ties toward zero.
  const double largest = largest_integer(format.kind, format.bits);
  const double unit = 1 / (largest + 1) / (1 << kGuardBits);
  const double magnitude = std::ceil(std::floor(std::abs(limited) / unit) * unit * largest - 0.5);
  return static_cast<uint32_t>(static_cast<int32_t>(std::copysign(magnitude, limited)));
}

uint32_t convert_channel(TexelFormat format, const Sampler& sampler, uint32_t bits) {
  if (format.kind == Kind::Float) return format.bits == 16 ? widened_half(bits) : bits;
  const int64_t value = integer_of(format, bits);
  return sampler.normalizes_values ? normalized(format.kind, format.bits, value)
                                   : static_cast<uint32_t>(value);
}

// It goes through the filter, which flushes a subnormal, and gives a signed byte other last bits.
uint32_t gather_channel(TexelFormat format, const Sampler& sampler, uint32_t bits) {
  if (format.kind != Kind::Float && !sampler.normalizes_values) return convert_channel(format, sampler, bits);
  return filter_channel(format, {Tap{.weight = kWhole, .counts = true}}, {bits});
}

uint32_t filter_channel(TexelFormat format, const Taps& taps, const std::array<uint32_t, kCorners>& bits) {
  if (format.kind != Kind::Float) return filter_integers(format, taps, bits);
  return filter_floats(format.bits == 16 ? kF16 : kF32, taps, bits);
}

}  // namespace surefuse::sim
