// A tensor of cells, packed at its dtype's width.
#pragma once

#include <cstdint>
#include <memory>

#include "reference/cell.h"
#include "reference/host_tensor.h"

namespace surefuse::reference {

/// Copies share their elements. Threads may set different elements at once.
class Cells {
 public:
  /// Every element must be set before it is read.
  Cells(DType dtype, Extents shape);
  explicit Cells(const HostTensor& tensor);

  const Coding& coding() const { return coding_; }
  const Extents& shape() const { return shape_; }
  std::int64_t size() const { return size_; }

  Cells reshaped(Extents shape) const;
  HostTensor ideal() const;

  Cell at(std::int64_t position) const {
    const Key ideal = coding_.load(ideal_, position);
    const std::byte flags = flags_[position];
    if (flags == std::byte{0}) return coding_.exactly(ideal);
    return {ideal, coding_.load(low_, position), coding_.load(high_, position),
            (flags & kEndsOnly) != std::byte{0}, (flags & kNan) != std::byte{0}};
  }

  void set(std::int64_t position, const Cell& cell) {
    coding_.store(ideal_, position, cell.ideal);
    if (cell.is_certain()) {
      flags_[position] = std::byte{0};
      return;
    }
    flags_[position] =
        kUncertain | (cell.ends_only ? kEndsOnly : std::byte{0}) | (cell.nan ? kNan : std::byte{0});
    coding_.store(low_, position, cell.low);
    coding_.store(high_, position, cell.high);
  }

 private:
  static constexpr std::byte kUncertain{1};
  static constexpr std::byte kEndsOnly{2};
  static constexpr std::byte kNan{4};

  Coding coding_;
  Extents shape_;
  std::int64_t size_;

  // Four planes of one allocation. The pages of the ends stay untouched, and so free, where all is certain.
  std::shared_ptr<std::byte[]> storage_;
  std::byte* ideal_;
  std::byte* low_;
  std::byte* high_;
  std::byte* flags_;
};

/// Visits the positions of a strided view in row-major order, from any of them.
class Walk {
 public:
  /// The shape has elements, and `first` counts them.
  Walk(const Extents& shape, Extents strides, std::int64_t first, std::int64_t origin = 0);

  /// Returns the present offset, and moves on.
  std::int64_t next() {
    const std::int64_t present = offset_;
    for (std::size_t axis = shape_.size(); axis-- > 0;) {
      offset_ += strides_[axis];
      if (++index_[axis] < shape_[axis]) break;
      offset_ -= strides_[axis] * shape_[axis];
      index_[axis] = 0;
    }
    return present;
  }

 private:
  Extents shape_;
  Extents strides_;
  Extents index_;
  std::int64_t offset_;
};

/// The strides with which a contiguous tensor of the shape `from` is read as one of `rank` broadcast axes.
Extents broadcast_strides(const Extents& from, std::size_t rank);

/// A walk for each tensor as it is broadcast to `shape`.
std::vector<Walk> broadcast_walks(std::span<const Cells> tensors, const Extents& shape, std::int64_t first);

}  // namespace surefuse::reference
