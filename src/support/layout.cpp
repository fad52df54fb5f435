#include "support/layout.h"

#include <algorithm>

#include "support/integers.h"

namespace surefuse {
namespace {

bool is_empty(Sizes shape) { return std::find(shape.begin(), shape.end(), 0) != shape.end(); }

}  // namespace

std::int64_t element_count(Sizes shape) {
  if (is_empty(shape)) return 0;
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) count = checked_mul(count, extent);
  return count;
}

std::vector<std::int64_t> contiguous_strides(Sizes shape) {
  std::vector<std::int64_t> strides(shape.size());
  write_contiguous_strides(shape, strides);
  return strides;
}

void write_contiguous_strides(Sizes shape, std::span<std::int64_t> strides) {
  std::int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride = checked_mul(stride, std::max<std::int64_t>(shape[axis], 1));
  }
}

Reach reach_of(Sizes shape, Sizes strides) {
  if (is_empty(shape)) return {};
  Reach reach{0, 1};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const std::int64_t last = checked_mul(shape[axis] - 1, strides[axis]);
    std::int64_t& side = last < 0 ? reach.begin : reach.end;
    side = checked_add(side, last);
  }
  return reach;
}

}  // namespace surefuse
