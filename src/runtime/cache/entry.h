// One compiled kernel as the cache stores it, and several as `cache export` does.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace surefuse::runtime {

/// All that shaped a kernel's code.
struct CacheKey {
  /// The release, the target, the format and the whole source, which spells out the program, its
  /// specialization and the math options.
  std::string subject;
  std::string compiler;                 // its version and flags
  std::vector<std::uint64_t> features;  // as `Device::features`

  bool operator==(const CacheKey&) const = default;
};

struct CacheEntry {
  CacheKey key;
  std::string code;

  bool operator==(const CacheEntry&) const = default;
};

std::string encode_entry(const CacheEntry& entry);
/// Throws an `Error` if the bytes are damaged, or of another version.
CacheEntry decode_entry(std::string_view bytes);

std::string encode_export(std::span<const CacheEntry> entries);
/// Throws an `Error` unless every entry is whole.
std::vector<CacheEntry> decode_export(std::string_view bytes);

}  // namespace surefuse::runtime
