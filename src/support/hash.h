// A hash that is the same on every machine and in every release, for names that must line up across runs.
#pragma once

#include <cstdint>
#include <string_view>

namespace surefuse {

/// 64-bit FNV-1a, with the high bits folded down so that any few of them make a good short name.
inline std::uint64_t stable_hash(std::string_view bytes) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  return hash ^ (hash >> 32);
}

}  // namespace surefuse
