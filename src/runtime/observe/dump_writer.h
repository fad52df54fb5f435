// Writes the launches of this process into the folder that `SUREFUSE_DUMP_DIR` names, or into one of its own
// below that if the job has several processes.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "files/dump.h"
#include "support/descriptor.h"
#include "support/files.h"
#include "support/fork.h"

namespace surefuse::runtime {

/// Any number of threads may use one at once. It never overwrites a file.
class DumpWriter {
 public:
  /// The one writer that this process has for the folder; a new one if the dump has been removed. Throws an
  /// `Error` if that holds another run.
  static std::shared_ptr<DumpWriter> open(const std::string& folder);

  /// What `open` was given; absolute, since the process may change its directory.
  const std::string& root() const { return root_; }

  /// Launches that are not dumped take a number too, so that a filter changes no name.
  std::int64_t take_number() { return next_number_++; }

  /// This process's own.
  const std::string& folder() const { return folder_; }

  /// Writes all of the launch, or throws an `Error` and leaves none of it. The contents are by argument. A
  /// file of code is named within the folder, and written only the first time.
  void write(const files::DumpedLaunch& launch, std::span<const std::string_view> contents,
             std::span<const std::string_view> earlier_contents, std::span<const NewFile> code);

 private:
  explicit DumpWriter(const std::string& root);
  bool is_current() const;
  void append_to_manifest(const std::string& line);

  std::string root_;
  std::string folder_;
  Descriptor manifest_;
  pid_t process_;
  std::atomic<std::int64_t> next_number_ = 0;

  Mutex mutex_;  // for the manifest and the two below
  off_t manifest_bytes_ = 0;
  std::set<std::string> sources_;
};

/// Removes what a process that was killed had written of its last launch.
void remove_unfinished_launch(const std::string& folder);

}  // namespace surefuse::runtime
