#include "intercept/observer.h"

#include <unistd.h>

#include "check/launch.h"
#include "files/json.h"
#include "support/environment.h"
#include "support/error.h"
#include "support/files.h"
#include "support/messages.h"
#include "support/suggest.h"

namespace surefuse::intercept {

Observer::Observer(Gpu& gpu, const Log& log) : gpu_(gpu), log_(log) {
  if (!log.is_open()) return;
  dump_folder_ = environment_variable("SUREFUSE_DUMP_DIR");
  dump_filter_ = environment_variable("SUREFUSE_DUMP_FILTER").value_or("");
  native_folder_ = environment_variable("SUREFUSE_NATIVE_DIR");
}

std::optional<std::string> Observer::find_replacement(const Kernel& kernel) {
  if (!native_folder_) return std::nullopt;
  const std::vector<std::string> files = list_folder(*native_folder_);
  const std::vector<std::string> names = names_of(kernel.name);
  names_seen_.insert(names.begin(), names.end());
  for (const std::string& name : names) {
    std::vector<std::string> candidates;
    for (const std::string& file : files) {
      if (stem_of(file) == name && Replacement::can_load(file))
        candidates.push_back(formatted("{}/{}", *native_folder_, file));
    }
    // One folder may serve both commands, with a cubin for the GPU beside its PTX.
    if (gpu_.is_simulated() && candidates.size() > 1)
      std::erase_if(candidates, [](const std::string& path) { return path.ends_with(".cubin"); });
    if (candidates.size() > 1)
      fail("kernel {} has several replacements; keep one of {}", name, join(candidates, ", "));
    if (candidates.empty()) continue;
    stems_used_.insert(name);
    return candidates[0];
  }
  return std::nullopt;
}

const Observer::Treatment& Observer::treatment_of(const Kernel& kernel) {
  if (const auto known = treatments_.find(&kernel); known != treatments_.end()) return known->second;
  const std::string plain = check::plain_name(kernel.name);
  const auto matches = [&](const std::string& name) { return name.find(dump_filter_) != std::string::npos; };
  Treatment treatment{dumps() &&
                      (matches(kernel.name) || matches(file_stem_of(kernel.name)) || matches(plain))};
  if (const std::optional<std::string> path = find_replacement(kernel)) {
    treatment.replacement = std::make_unique<Replacement>(*path, kernel, gpu_);
    note_once(formatted("kernel {:.300} is replaced by {}", plain, *path));
  }
  return treatments_[&kernel] = std::move(treatment);
}

void Observer::launch(const Launch& launch, const std::function<void()>& original, bool runs_now) {
  if (launches_++ == 0) process_ = getpid();
  if (is_idle()) return original();
  const Treatment& treatment = treatment_of(*launch.kernel);
  const auto run = [&] { treatment.replacement ? treatment.replacement->launch(launch) : original(); };
  if (!dumps() || !runs_now) return run();
  if (!writer_) {
    writer_ = runtime::DumpWriter::open(*dump_folder_);
    log_.add("dump", writer_->folder());
  }
  const std::int64_t number = writer_->take_number();
  if (!treatment.is_dumped) return run();
  dumper_.dump(*writer_, number, gpu_, launch, run);
  ++dumped_;
}

void Observer::finish() const {
  if (process_ != getpid()) return;
  log_.add("launches", launches_);
  log_.add("dumped", dumped_);
  if (!native_folder_ || !is_folder(*native_folder_)) return;
  for (const std::string& file : list_folder(*native_folder_)) {
    if (!Replacement::can_load(file) || stems_used_.contains(stem_of(file))) continue;
    warn_once(formatted("{}/{} replaced nothing: no kernel of that name ran{}", *native_folder_, file,
                        suggestion(stem_of(file), std::vector(names_seen_.begin(), names_seen_.end()))));
  }
}

}  // namespace surefuse::intercept
