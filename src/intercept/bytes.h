// Reads within the bounds of an image.
#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

#include "support/error.h"

namespace surefuse::intercept {

inline std::string_view slice(std::string_view image, std::uint64_t offset, std::uint64_t size) {
  if (offset > image.size() || size > image.size() - offset) fail("the device code is cut short or damaged");
  return image.substr(offset, size);
}

template <class T>
T read_at(std::string_view image, std::uint64_t offset) {
  T value;
  std::memcpy(&value, slice(image, offset, sizeof value).data(), sizeof value);
  return value;
}

}  // namespace surefuse::intercept
