#include "runtime/cache/kernel_cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <ctime>
#include <tuple>

#include "support/descriptor.h"
#include "support/environment.h"
#include "support/error.h"
#include "support/files.h"
#include "support/hash.h"
#include "support/numbers.h"

namespace surefuse::runtime {
namespace {

constexpr int kDefaultLimitMegabytes = 1024;
// Each shard has its share of the limit, so that a write looks at only that share of the files.
constexpr int kShards = 16;
constexpr std::string_view kExtension = ".kernel";
// A draft of this age was left by a process that was killed.
constexpr std::time_t kStaleDraftSeconds = 3600;

std::string shard_folder(const std::string& cache, std::uint64_t shard) {
  return formatted("{}/kernels-{:x}", cache, shard % kShards);
}

std::optional<std::string> distrust_of(const struct stat& status) {
  if (status.st_uid != geteuid() && status.st_uid != 0) return "it belongs to another user";
  if ((status.st_mode & (S_IWGRP | S_IWOTH)) != 0) return "others can write to it (chmod go-w mends that)";
  return std::nullopt;
}

/// The open file is judged, so nothing can be put in its place between the check and the read.
std::optional<CacheEntry> read_entry(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status {};
  std::string bytes;
  if (!file.is_open() || fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  if (distrust_of(status) || !file.read_all(bytes)) return std::nullopt;
  try {
    return decode_entry(bytes);
  } catch (const Error&) {
    return std::nullopt;
  }
}

void mark_as_used(const std::string& path) { utimensat(AT_FDCWD, path.c_str(), nullptr, 0); }

struct File {
  std::string path;
  bool is_draft = false;
  std::int64_t bytes = 0;
  timespec used{};
};

/// Entries and drafts, by name.
std::vector<File> files_in(const std::string& shard) {
  std::vector<File> files;
  if (access(shard.c_str(), R_OK | X_OK) != 0 || !is_folder(shard)) return files;
  for (const std::string& name : list_folder(shard)) {
    std::string path = formatted("{}/{}", shard, name);
    struct stat status {};
    if (!(name.ends_with(kExtension) || is_draft_name(name)) || lstat(path.c_str(), &status) != 0) continue;
    files.push_back({std::move(path), is_draft_name(name), status.st_size, status.st_mtim});
  }
  return files;
}

std::vector<File> all_files(const std::string& cache) {
  std::vector<File> all;
  for (int shard = 0; shard < kShards; ++shard) {
    for (File& file : files_in(shard_folder(cache, shard))) all.push_back(std::move(file));
  }
  return all;
}

void trim(const std::string& shard, std::int64_t limit_bytes) {
  std::vector<File> files = files_in(shard);
  std::stable_sort(files.begin(), files.end(), [](const File& a, const File& b) {
    return std::tie(a.used.tv_sec, a.used.tv_nsec) > std::tie(b.used.tv_sec, b.used.tv_nsec);
  });
  std::int64_t bytes = 0;
  for (const File& file : files) {
    if (!file.is_draft) bytes += file.bytes;
    const bool goes =
        file.is_draft ? file.used.tv_sec < std::time(nullptr) - kStaleDraftSeconds : bytes > limit_bytes;
    if (goes) unlink(file.path.c_str());
  }
}

void create_private_folder(std::string path) {
  while (path.size() > 1 && path.ends_with('/')) path.pop_back();
  if (is_folder(path)) return;
  create_folders(folder_of(path));
  if (mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) fail_to("create the folder", path, errno);
}

bool has_all(const std::vector<std::uint64_t>& features, const std::vector<std::uint64_t>& needed) {
  return std::equal(features.begin(), features.end(), needed.begin(), needed.end(),
                    [](std::uint64_t has, std::uint64_t needs) { return (needs & ~has) == 0; });
}

std::optional<std::string> folder_from_environment() {
  if (auto folder = environment_variable("SUREFUSE_CACHE_DIR")) return folder;
  // The XDG specification says to ignore a relative path.
  if (const auto caches = environment_variable("XDG_CACHE_HOME"); caches && caches->starts_with('/')) {
    return *caches + "/surefuse";
  }
  if (const auto home = environment_variable("HOME")) return *home + "/.cache/surefuse";
  return std::nullopt;
}

}  // namespace

KernelCache::KernelCache(std::string folder, std::int64_t limit_bytes)
    : folder_(std::move(folder)), limit_bytes_(limit_bytes) {}

bool KernelCache::is_enabled() {
  const std::string setting = environment_variable("SUREFUSE_CACHE").value_or("on");
  if (setting != "on" && setting != "off") fail("SUREFUSE_CACHE must be on or off, not '{}'", setting);
  return setting == "on";
}

std::optional<KernelCache> KernelCache::from_environment() {
  const std::optional<std::string> text = environment_variable("SUREFUSE_CACHE_MB");
  const int megabytes = text ? parse_number<int>(*text).value_or(0) : kDefaultLimitMegabytes;
  if (megabytes < 1) fail("SUREFUSE_CACHE_MB must be a whole number of at least 1, not '{}'", *text);
  const std::optional<std::string> folder = folder_from_environment();
  if (!folder) return std::nullopt;
  return KernelCache(*folder, std::int64_t{megabytes} << 20);
}

std::optional<std::string> KernelCache::distrust() const {
  struct stat status {};
  return stat(folder_.c_str(), &status) == 0 ? distrust_of(status) : std::nullopt;
}

/// A subject's entries differ only after the hyphen.
std::string KernelCache::path_of(const CacheKey& key) const {
  const std::uint64_t subject = stable_hash(key.subject);
  return formatted("{}/{:016x}-{:016x}{}", shard_folder(folder_, subject), subject,
                   stable_hash(key.compiler + join(key.features, " ")), kExtension);
}

std::optional<std::string> KernelCache::find(const CacheKey& key) const {
  const std::string path = path_of(key);
  std::optional<CacheEntry> entry = distrust() ? std::nullopt : read_entry(path);
  if (!entry || entry->key != key) return std::nullopt;
  mark_as_used(path);
  return std::move(entry->code);
}

std::optional<std::string> KernelCache::find_from_any_compiler(const CacheKey& key) const {
  if (distrust()) return std::nullopt;
  const std::string path = path_of(key);
  for (const File& file : files_in(folder_of(path))) {
    if (!file.path.starts_with(path.substr(0, path.rfind('-')))) continue;
    std::optional<CacheEntry> entry = read_entry(file.path);
    if (!entry || entry->key.subject != key.subject || !has_all(key.features, entry->key.features)) continue;
    mark_as_used(file.path);
    return std::move(entry->code);
  }
  return std::nullopt;
}

std::vector<CacheEntry> KernelCache::entries() const {
  std::vector<CacheEntry> entries;
  if (distrust()) return entries;
  for (const File& file : all_files(folder_)) {
    if (file.is_draft) continue;
    if (std::optional<CacheEntry> entry = read_entry(file.path)) entries.push_back(std::move(*entry));
  }
  return entries;
}

void KernelCache::add(const CacheEntry& entry) const {
  create_private_folder(folder_);
  if (const auto reason = distrust()) fail("the cache '{}' is not trusted: {}", folder_, *reason);
  const std::string path = path_of(entry.key);
  create_private_folder(folder_of(path));
  write_file(path, encode_entry(entry), Writing::Private);
  trim(folder_of(path), limit_bytes_ / kShards);
}

KernelCache::Usage KernelCache::usage() const {
  Usage usage;
  for (const File& file : all_files(folder_)) {
    usage.entries += file.is_draft ? 0 : 1;
    usage.bytes += file.bytes;
  }
  return usage;
}

void KernelCache::clear() const {
  for (const File& file : all_files(folder_)) {
    if (unlink(file.path.c_str()) != 0 && errno != ENOENT) fail_to("remove", file.path, errno);
  }
}

}  // namespace surefuse::runtime
