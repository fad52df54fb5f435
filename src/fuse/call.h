// All that the compiler may know about one call of a program. Data and addresses are not part of it.
#pragma once

#include <cstdint>
#include <vector>

namespace surefuse::fuse {

struct Layout {
  std::vector<std::int64_t> strides;  // in elements, of any sign; none for a scalar
  bool aligned = true;                // the first element is at a multiple of 16 bytes

  bool operator==(const Layout&) const = default;
};

/// An output whose memory an input has too.
struct Overlap {
  int output = 0;
  int input = 0;
  bool exact = false;  // element for element: an update in place

  bool operator==(const Overlap&) const = default;
};

struct Call {
  std::vector<std::int64_t> symbols;  // they meet the program's requirements
  std::vector<Layout> inputs;         // one for each of `Program::inputs`
  std::vector<Layout> outputs;        // no two elements of the outputs share an address
  std::vector<Overlap> overlaps;
  /// Inputs that share no memory, and that the caller gives up. See `Fusion::donations`.
  std::vector<int> donated;

  bool operator==(const Call&) const = default;
};

}  // namespace surefuse::fuse
