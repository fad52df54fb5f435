// Whether tensors share memory. Their ranges of addresses alone cannot tell: two halves of a matrix's columns
// interleave, and have no byte in common.
#pragma once

#include <cstdint>
#include <memory_resource>
#include <vector>

#include "surefuse/runtime.h"

namespace surefuse::runtime {

/// The addresses [begin, end) that hold all the elements; none for an empty tensor.
struct ByteRange {
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;
};
ByteRange byte_range(const Buffer& buffer);

/// Two of a call's tensors whose ranges of addresses meet. The inputs are numbered first, and then the
/// outputs.
struct Meeting {
  std::int64_t low = 0;  // the one whose range begins first
  std::int64_t high = 0;
  std::int64_t distance = 0;  // between their beginnings

  auto operator<=>(const Meeting&) const = default;
};

/// Those in which an output takes part, sorted.
std::pmr::vector<Meeting> find_meetings(List<Argument> inputs, List<Buffer> outputs,
                                        std::pmr::memory_resource& memory);

// These two are exact, except that they answer yes for strides so irregular that a long search cannot tell.
bool may_overlap(const Buffer& a, const Buffer& b);
bool may_overlap_itself(const Buffer& buffer);

/// Whether each element of one lies just where the same element of the other does.
bool coincide(const Buffer& a, const Buffer& b);

}  // namespace surefuse::runtime
