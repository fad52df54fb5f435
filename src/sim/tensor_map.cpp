#include "sim/tensor_map.h"

#include <bit>

#include "support/error.h"

namespace surefuse::sim {
namespace {

using Element = TensorMap::Element;

constexpr uint64_t kGranule = 16;
constexpr uint64_t kLargestExtent = uint64_t{1} << 32;
constexpr uint64_t kStrideLimit = uint64_t{1} << 40;
constexpr uint32_t kLargestBoxExtent = 256;
constexpr uint32_t kLargestElementStride = 8;
constexpr uint64_t kLargestBoxBytes = 228 * 1024;

std::string why_axis_invalid(const TensorMap& map, uint32_t axis) {
  if (map.extents[axis] == 0 || map.extents[axis] > kLargestExtent)
    return formatted("an extent is from 1 to 2^32, and not {}", map.extents[axis]);
  if (map.box[axis] == 0 || map.box[axis] > kLargestBoxExtent)
    return formatted("a box has 1 to {} elements along an axis, and not {}", kLargestBoxExtent,
                     map.box[axis]);
  if (map.element_strides[axis] == 0 || map.element_strides[axis] > kLargestElementStride)
    return formatted("an element stride is from 1 to {}, and not {}", kLargestElementStride,
                     map.element_strides[axis]);
  if (axis > 0 && (map.strides[axis - 1] % kGranule != 0 || map.strides[axis - 1] >= kStrideLimit))
    return formatted("a stride is a multiple of 16 bytes below 2^40, and not {}", map.strides[axis - 1]);
  return "";
}

}  // namespace

uint32_t TensorMap::element_bytes() const {
  constexpr uint8_t kBytes[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4};
  return kBytes[static_cast<size_t>(element)];
}

uint32_t TensorMap::count(uint32_t axis) const {
  return axis == 0 ? box[0] : (box[axis] + element_strides[axis] - 1) / element_strides[axis];
}

uint64_t TensorMap::box_bytes() const {
  uint64_t bytes = element_bytes();
  for (uint32_t axis = 0; axis < rank; ++axis) bytes *= count(axis);
  return bytes;
}

std::string why_invalid(const TensorMap& map) {
  if (map.element > Element::TF32Ftz || map.swizzle > TensorMap::Swizzle::Bytes128 ||
      map.fill > TensorMap::Fill::NaN)
    return "its element type, swizzle or fill is not one of sm_90's";
  if (map.interleave != 0) return "the simulator does not support interleaving";
  if (map.rank == 0 || map.rank > TensorMap::kMostAxes)
    return formatted("a tensor has 1 to {} axes, and not {}", TensorMap::kMostAxes, map.rank);
  if (map.address % kGranule != 0)
    return formatted("its address must be a multiple of 16, and is {} past one", map.address % kGranule);
  for (uint32_t axis = 0; axis < map.rank; ++axis) {
    if (std::string reason = why_axis_invalid(map, axis); !reason.empty()) return reason;
  }
  const uint32_t row_bytes = map.box[0] * map.element_bytes();
  if (row_bytes % kGranule != 0)
    return formatted("a row of the box is a multiple of 16 bytes, and not {}", row_bytes);
  if (map.swizzle != TensorMap::Swizzle::None && row_bytes > map.swizzle_bytes())
    return formatted("a row of the box has {} bytes, which is more than its swizzle of {}", row_bytes,
                     map.swizzle_bytes());
  if (map.box_bytes() > kLargestBoxBytes)
    return formatted("a box of {} bytes does not fit in shared memory", map.box_bytes());
  if (map.fill == TensorMap::Fill::NaN && map.element < Element::F16)
    return "only floats can be filled with NaN";
  return "";
}

EncodedTensorMap encode(const TensorMap& map) {
  if (const std::string reason = why_invalid(map); !reason.empty())
    fail("the tensor map is invalid: {}", reason);
  TensorMap stored = map;
  --stored.rank;
  for (uint32_t& stride : stored.element_strides) --stride;
  return std::bit_cast<EncodedTensorMap>(stored);
}

TensorMap decode(const EncodedTensorMap& bytes) {
  auto map = std::bit_cast<TensorMap>(bytes);
  ++map.rank;
  for (uint32_t& stride : map.element_strides) ++stride;
  return map;
}

}  // namespace surefuse::sim
