#include "runtime/native/native_folder.h"

#include <unistd.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "runtime/native/replacement.h"
#include "runtime/native/unused_file.h"
#include "support/error.h"
#include "support/files.h"
#include "support/fork.h"
#include "support/messages.h"

namespace surefuse::runtime {
namespace {

/// Only the end of the process shows that no kernel will come for a file.
class Ledger {
 public:
  ~Ledger() {
    if (getpid() != process_) return;
    for (const auto& [path, used] : files_) {
      if (!used && is_file(path) && !goes_with_code(path))
        warn_once(formatted("{} replaced nothing: {}", path, why_unused(path, kernels_)));
    }
  }

  void record(const GeneratedKernel& kernel, const std::vector<std::string>& seen,
              const std::vector<std::string>& used) {
    const std::lock_guard lock(mutex_);
    KernelSeen& noted = kernels_[kernel.entry.name];
    noted.sizes = sizes_in(kernel.source);
    noted.is_replaced = noted.is_replaced || !used.empty();
    for (const std::string& path : seen) files_.emplace(path, false);
    for (const std::string& path : used) files_[path] = true;
  }

 private:
  /// The warning about a replacement speaks for its launch file too.
  bool goes_with_code(const std::string& path) const {
    return path.ends_with(".json") && std::any_of(files_.begin(), files_.end(), [&](const auto& file) {
             return file.first != path && folder_of(file.first) == folder_of(path) &&
                    stem_of(file.first) == stem_of(path);
           });
  }

  pid_t process_ = getpid();
  KernelsSeen kernels_;
  Mutex mutex_;
  std::map<std::string, bool> files_;
};

}  // namespace

std::optional<std::string> find_replacement(const std::string& folder, const GeneratedKernel& generated,
                                            const backend::Device& device) {
  if (!is_folder(folder)) fail("SUREFUSE_NATIVE_DIR names '{}', which is not a folder", folder);
  const std::string& kernel = generated.entry.name;
  std::vector<std::string> seen;
  std::vector<std::string> used;
  std::vector<std::string> candidates;
  for (const std::string& name : list_folder(folder)) {
    const std::string path = formatted("{}/{}", folder, name);
    if (name.starts_with('.')) continue;
    seen.push_back(path);
    if (stem_of(name) == kernel && can_load(device, name)) candidates.push_back(path);
  }
  if (!candidates.empty()) {
    used = candidates;
    used.push_back(formatted("{}/{}.json", folder, kernel));
  }
  static Ledger ledger;
  ledger.record(generated, seen, used);

  if (candidates.size() > 1)
    fail("kernel {} has several replacements; keep one of {}", kernel, join(candidates, ", "));
  if (candidates.empty()) return std::nullopt;
  return candidates[0];
}

}  // namespace surefuse::runtime
