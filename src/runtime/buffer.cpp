#include <algorithm>

#include "support/error.h"
#include "support/layout.h"
#include "surefuse/runtime.h"

namespace surefuse {

Buffer::Buffer(const void* data, DType dtype, List<std::int64_t> shape, List<std::int64_t> strides)
    : data_(data), dtype_(dtype), rank_(shape.size()) {
  if (std::any_of(shape.begin(), shape.end(), [](std::int64_t extent) { return extent < 0; })) {
    fail("the shape [{}] has a negative extent", join(shape, ", "));
  }
  if (!strides.empty() && strides.size() != rank_) {
    fail("the shape [{}] needs one stride for each axis, not [{}]", join(shape, ", "), join(strides, ", "));
  }

  if (2 * rank_ > few_sizes_.size()) many_sizes_.resize(2 * rank_);
  std::int64_t* own_strides = std::copy(shape.begin(), shape.end(), const_cast<std::int64_t*>(sizes()));
  if (strides.empty()) {
    write_contiguous_strides(shape, {own_strides, rank_});
  } else {
    std::copy(strides.begin(), strides.end(), own_strides);
  }
}

Buffer::Buffer(void* data, DType dtype, List<std::int64_t> shape, List<std::int64_t> strides)
    : Buffer(static_cast<const void*>(data), dtype, shape, strides) {
  writable_ = true;
}

Buffer::Buffer(std::nullptr_t, DType dtype, List<std::int64_t> shape, List<std::int64_t> strides)
    : Buffer(static_cast<void*>(nullptr), dtype, shape, strides) {}

}  // namespace surefuse
