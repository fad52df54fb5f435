#pragma once

#include <vector>

namespace surefuse::fuse {

/// Numbers the items of a list in the order in which they are asked for.
template <class Item>
class Renumbering {
 public:
  Renumbering(const std::vector<Item>& from, std::vector<Item>& to)
      : from_(from), to_(to), ids_(from.size(), -1) {}

  int operator()(int old) {
    if (ids_[old] < 0) {
      ids_[old] = static_cast<int>(to_.size());
      to_.push_back(from_[old]);
    }
    return ids_[old];
  }

 private:
  const std::vector<Item>& from_;
  std::vector<Item>& to_;
  std::vector<int> ids_;
};

}  // namespace surefuse::fuse
