// How a launch makes a tensor map from a kernel's other parameters. The maps follow those parameters.
#pragma once

#include <vector>

namespace surefuse {

struct TensorMapRecipe {
  int pointer = 0;  // the parameter with the tensor's address
  /// The first of its i64 parameters: the extent of each axis, and then the stride in bytes of each but the
  /// first.
  int sizes = 0;
  std::vector<int> box;  // from the innermost axis, which is as wide as the swizzle
  bool rounds_to_tf32 = false;
  bool clips_rows = false;  // the box is no longer than the second axis

  bool operator==(const TensorMapRecipe&) const = default;
};

}  // namespace surefuse
