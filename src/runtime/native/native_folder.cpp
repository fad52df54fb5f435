#include "runtime/native/native_folder.h"

#include <unistd.h>

#include <map>
#include <mutex>
#include <set>

#include "runtime/native/replacement.h"
#include "support/error.h"
#include "support/files.h"
#include "support/fork.h"
#include "support/messages.h"
#include "support/suggest.h"

namespace surefuse::runtime {
namespace {

/// Only the end of the process shows that no kernel will come for a file.
class Ledger {
 public:
  ~Ledger() {
    if (getpid() != process_) return;
    const std::vector<std::string> kernels(kernels_.begin(), kernels_.end());
    for (const auto& [path, used] : files_) {
      if (used || !is_file(path)) continue;
      const std::string stem = stem_of(path);
      warn_once(formatted("{} replaced nothing: {}", path,
                          kernels_.contains(stem)
                              ? "its kernel ran, but not from this file"
                              : "no kernel of that name ran" + suggestion(stem, kernels)));
    }
  }

  void record(const std::string& kernel, const std::vector<std::string>& seen,
              const std::vector<std::string>& used) {
    const std::lock_guard lock(mutex_);
    kernels_.insert(kernel);
    for (const std::string& path : seen) files_.emplace(path, false);
    for (const std::string& path : used) files_[path] = true;
  }

 private:
  pid_t process_ = getpid();
  Mutex mutex_;
  std::set<std::string> kernels_;
  std::map<std::string, bool> files_;
};

}  // namespace

std::optional<std::string> find_replacement(const std::string& folder, const std::string& kernel,
                                            const backend::Device& device) {
  if (!is_folder(folder)) fail("SUREFUSE_NATIVE_DIR names '{}', which is not a folder", folder);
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
  ledger.record(kernel, seen, used);

  if (candidates.size() > 1)
    fail("kernel {} has several replacements; keep one of {}", kernel, join(candidates, ", "));
  if (candidates.empty()) return std::nullopt;
  return candidates[0];
}

}  // namespace surefuse::runtime
