#include "reference/cells.h"

#include <algorithm>

#include "support/integers.h"
#include "support/layout.h"

namespace surefuse::reference {

Cells::Cells(DType dtype, Extents shape)
    : coding_(dtype),
      shape_(std::move(shape)),
      size_(element_count(shape_)),
      storage_(new std::byte[checked_mul(size_, 3 * coding_.bytes() + 1)]),
      ideal_(storage_.get()),
      low_(ideal_ + size_ * coding_.bytes()),
      high_(low_ + size_ * coding_.bytes()),
      flags_(high_ + size_ * coding_.bytes()) {}

Cells::Cells(const HostTensor& tensor) : Cells(tensor.dtype, tensor.shape) {
  std::copy(tensor.bytes.begin(), tensor.bytes.end(), ideal_);
  std::fill_n(flags_, size_, std::byte{0});
  if (tensor.dtype == DType::Bool) {
    std::replace_if(
        ideal_, ideal_ + size_, [](std::byte byte) { return byte != std::byte{0}; }, std::byte{1});
  }
}

Cells Cells::reshaped(Extents shape) const {
  Cells result = *this;
  result.shape_ = std::move(shape);
  return result;
}

HostTensor Cells::ideal() const {
  return {coding_.dtype(), shape_, std::vector<std::byte>(ideal_, ideal_ + size_ * coding_.bytes())};
}

Walk::Walk(const Extents& shape, Extents strides, std::int64_t first, std::int64_t origin)
    : shape_(shape), strides_(std::move(strides)), index_(coordinates_of(first, shape)), offset_(origin) {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) offset_ += index_[axis] * strides_[axis];
}

Extents broadcast_strides(const Extents& from, std::size_t rank) {
  Extents strides = contiguous_strides(from);
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), rank - from.size(), 0);
  return strides;
}

std::vector<Walk> broadcast_walks(std::span<const Cells> tensors, const Extents& shape, std::int64_t first) {
  std::vector<Walk> walks;
  walks.reserve(tensors.size());
  for (const Cells& tensor : tensors) {
    walks.emplace_back(shape, broadcast_strides(tensor.shape(), shape.size()), first);
  }
  return walks;
}

}  // namespace surefuse::reference
