// Compiled kernels on disk. Processes share a cache without locks: an entry appears whole by a rename, and
// carries its own key and checksum.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "runtime/cache/entry.h"

namespace surefuse::runtime {

class KernelCache {
 public:
  KernelCache(std::string folder, std::int64_t limit_bytes);

  /// Unless `SUREFUSE_CACHE` is off.
  static bool is_enabled();
  /// Where the environment puts it; nothing if it names neither a cache nor a home.
  static std::optional<KernelCache> from_environment();

  const std::string& folder() const { return folder_; }
  std::int64_t limit_bytes() const { return limit_bytes_; }

  /// The cache holds code that gets run. This says why someone else could have put it there, if they could.
  std::optional<std::string> distrust() const;

  // An entry that is damaged, unreadable or not trusted counts as missing.
  std::optional<std::string> find(const CacheKey& key) const;
  /// What any compiler made of the subject, for a device with these features or fewer.
  std::optional<std::string> find_from_any_compiler(const CacheKey& key) const;
  std::vector<CacheEntry> entries() const;

  /// Makes room by dropping the entries that were used longest ago. Throws an `Error` if it cannot write.
  void add(const CacheEntry& entry) const;

  struct Usage {
    std::int64_t entries = 0;
    std::int64_t bytes = 0;
  };
  Usage usage() const;
  /// Removes the cache's own files, and no others.
  void clear() const;

 private:
  std::string path_of(const CacheKey& key) const;

  std::string folder_;
  std::int64_t limit_bytes_;
};

}  // namespace surefuse::runtime
