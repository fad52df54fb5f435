// `surefuse cache`

#include "cli/options.h"
#include "cli/report.h"
#include "cli/values.h"
#include "files/json.h"
#include "runtime/cache/kernel_cache.h"
#include "support/error.h"
#include "support/files.h"

namespace surefuse::cli {
namespace {

using files::Json;
using runtime::CacheEntry;
using runtime::KernelCache;

enum class Action : std::uint8_t { Info, Clear, Export, Import };

std::string info(const KernelCache& cache, Json& report) {
  const KernelCache::Usage usage = cache.usage();
  const std::optional<std::string> distrust = cache.distrust();
  report["entries"] = usage.entries;
  report["bytes"] = usage.bytes;
  report["limit_bytes"] = cache.limit_bytes();
  report["enabled"] = KernelCache::is_enabled();
  report["trusted"] = !distrust;
  const std::string state = !KernelCache::is_enabled() ? "off, as SUREFUSE_CACHE says"
                            : distrust                 ? "not used: " + *distrust
                                                       : "on";
  return formatted("folder   {}\nstate    {}\nkernels  {}\nsize     {:.1f} of {} MB\n", cache.folder(), state,
                   usage.entries, static_cast<double>(usage.bytes) / (1 << 20), cache.limit_bytes() >> 20);
}

std::string clear(const KernelCache& cache, Json& report) {
  const std::int64_t entries = cache.usage().entries;
  cache.clear();
  report["entries"] = entries;
  return formatted("removed {} from {}\n", counted(entries, "kernel"), cache.folder());
}

std::string export_to(const std::string& file, const KernelCache& cache, Json& report) {
  if (const auto reason = cache.distrust())
    fail("the cache '{}' is not trusted: {}", cache.folder(), *reason);
  const std::vector<CacheEntry> entries = cache.entries();
  if (entries.empty()) fail("the cache '{}' holds no kernel to export", cache.folder());
  create_folders(folder_of(file));
  write_file(file, runtime::encode_export(entries));
  report["entries"] = entries.size();
  return formatted("exported {} to {}\n", counted(entries.size(), "kernel"), file);
}

std::string import_from(const std::string& file, const KernelCache& cache, Json& report) {
  const std::string bytes = read_file(file);
  std::vector<CacheEntry> entries;
  try {
    entries = runtime::decode_export(bytes);
  } catch (const Error& error) {
    fail("cannot import {}: {}", file, error.what());
  }
  for (const CacheEntry& entry : entries) cache.add(entry);
  for (const CacheEntry& entry : entries) {
    if (cache.find(entry.key)) continue;
    fail("the kernels of {} do not all fit in the cache's {} MB; raise SUREFUSE_CACHE_MB", file,
         cache.limit_bytes() >> 20);
  }
  report["entries"] = entries.size();
  return formatted("imported {} into {}\n", counted(entries.size(), "kernel"), cache.folder());
}

}  // namespace

Status manage_cache(const Options& options, const Console& console) {
  const std::vector<std::string>& words = options.words;
  const auto action =
      static_cast<Action>(choice("the action", words[0], {"info", "clear", "export", "import"}));
  const bool takes_file = action == Action::Export || action == Action::Import;
  if (words.size() != (takes_file ? 2 : 1))
    fail("the usage is: surefuse cache {}{}", words[0], takes_file ? " FILE" : "");
  const std::optional<KernelCache> cache = KernelCache::from_environment();
  if (!cache) fail("there is no cache, since none of SUREFUSE_CACHE_DIR, XDG_CACHE_HOME and HOME is set");

  Json report = empty_report();
  report["folder"] = cache->folder();
  std::string text;
  switch (action) {
    case Action::Info: text = info(*cache, report); break;
    case Action::Clear: text = clear(*cache, report); break;
    case Action::Export: text = export_to(words[1], *cache, report); break;
    case Action::Import: text = import_from(words[1], *cache, report); break;
  }
  console.out(options.json ? files::indented(report) : text);
  return Status::Success;
}

}  // namespace surefuse::cli
