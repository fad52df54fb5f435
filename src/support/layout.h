// Where the elements of a strided tensor lie. Strides count elements, and may have any sign.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace surefuse {

using Sizes = std::span<const std::int64_t>;

// These throw an `Error` if a result does not fit in 64 bits.
std::int64_t element_count(Sizes shape);
std::vector<std::int64_t> contiguous_strides(Sizes shape);
void write_contiguous_strides(Sizes shape, std::span<std::int64_t> strides);

/// The offsets [begin, end) from the first element that hold all the others. Both are 0 for an empty tensor.
struct Reach {
  std::int64_t begin = 0;
  std::int64_t end = 0;
};
Reach reach_of(Sizes shape, Sizes strides);

/// Calls `visit(offset)` for each element, in row-major order.
template <class Visit>
void for_each_offset(Sizes shape, Sizes strides, const Visit& visit, std::int64_t start = 0) {
  if (shape.empty()) {
    visit(start);
    return;
  }
  for (std::int64_t i = 0; i < shape[0]; ++i) {
    for_each_offset(shape.subspan(1), strides.subspan(1), visit, start + i * strides[0]);
  }
}

}  // namespace surefuse
