// A tensor map tells the copy engine (TMA) how a tensor lies in global memory, and how large a box of it one
// instruction copies.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

namespace surefuse::sim {

inline constexpr size_t kTensorMapBytes = 128;
inline constexpr size_t kTensorMapAlignment = 64;

/// The arguments of `cuTensorMapEncodeTiled`. Axis 0 is the innermost.
struct TensorMap {
  static constexpr uint32_t kMostAxes = 5;

  // Both are numbered as the driver's are.
  enum class Element : uint8_t { U8, U16, U32, S32, U64, S64, F16, F32, F64, BF16, F32Ftz, TF32, TF32Ftz };
  enum class Swizzle : uint8_t { None, Bytes32, Bytes64, Bytes128 };
  enum class Fill : uint8_t { Zero, NaN };

  uint64_t address = 0;
  std::array<uint64_t, kMostAxes> extents{};
  std::array<uint64_t, kMostAxes - 1> strides{};  ///< In bytes, from axis 1 on.
  std::array<uint32_t, kMostAxes> box{};
  std::array<uint32_t, kMostAxes> element_strides{1, 1, 1, 1, 1};
  uint32_t rank = 1;
  Element element = Element::U8;
  Swizzle swizzle = Swizzle::None;
  Fill fill = Fill::Zero;  ///< What a load gives outside the tensor.
  uint8_t interleave = 0;  ///< Only none is supported.

  uint32_t element_bytes() const;
  /// How many elements a copy takes along an axis. A GPU ignores the innermost element stride.
  uint32_t count(uint32_t axis) const;
  /// What a load adds to its mbarrier.
  uint64_t box_bytes() const;
  /// The width within which the swizzle permutes pieces of 16 bytes; 16 with no swizzle.
  uint32_t swizzle_bytes() const { return 16U << static_cast<int>(swizzle); }
};

/// Why the driver would refuse the map; empty if it would not.
std::string why_invalid(const TensorMap& map);

/// What a kernel is given. The bytes are opaque, and the simulator's are not a GPU's.
using EncodedTensorMap = std::array<std::byte, kTensorMapBytes>;

/// For the simulator, where `address` is a host pointer into a buffer of the launch. Throws an `Error` if the
/// driver would refuse the map.
EncodedTensorMap encode(const TensorMap& map);

/// The fields lie as in `TensorMap`. The rank and the element strides are less one, as zeroed bytes mean 1 on
/// a GPU. The result may be invalid.
TensorMap decode(const EncodedTensorMap& bytes);

}  // namespace surefuse::sim
