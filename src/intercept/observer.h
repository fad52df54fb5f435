// Dumps and replaces another program's launches, as the environment asks.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "intercept/dumper.h"
#include "intercept/log.h"
#include "intercept/replacement.h"

namespace surefuse::intercept {

/// For one thread at a time. It is idle unless a command started the program, and so gave it a log.
class Observer {
 public:
  Observer(Gpu& gpu, const Log& log);

  bool dumps() const { return dump_folder_.has_value(); }
  bool is_idle() const { return !dump_folder_ && !native_folder_; }

  /// Calls `original`, unless the kernel is replaced. A launch that only goes into a graph cannot be dumped.
  void launch(const Launch& launch, const std::function<void()>& original, bool runs_now = true);
  /// Comes before the kernel is destroyed.
  void forget(const Kernel& kernel) { treatments_.erase(&kernel); }

  /// Warns of the files that replaced nothing, and logs the count of launches.
  void finish() const;

 private:
  struct Treatment {
    bool is_dumped = false;
    std::unique_ptr<Replacement> replacement;
  };

  const Treatment& treatment_of(const Kernel& kernel);
  std::optional<std::string> find_replacement(const Kernel& kernel);

  Gpu& gpu_;
  const Log& log_;
  std::optional<std::string> dump_folder_;
  std::string dump_filter_;
  std::optional<std::string> native_folder_;

  std::shared_ptr<runtime::DumpWriter> writer_;
  Dumper dumper_;
  std::map<const Kernel*, Treatment> treatments_;  // only looked up, never iterated
  std::set<std::string> names_seen_;
  std::set<std::string> stems_used_;
  int process_ = 0;  // that launched
  std::int64_t launches_ = 0;
  std::int64_t dumped_ = 0;
};

}  // namespace surefuse::intercept
