#include "runtime/observe/dump_writer.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <map>
#include <thread>

#include "support/error.h"
#include "support/files.h"
#include "support/job.h"

namespace surefuse::runtime {
namespace {

std::string manifest_in(const std::string& folder) {
  return formatted("{}/{}", folder, files::kManifestName);
}

/// Whether the process that made this dump still runs, or ran during our job.
bool is_of_this_job(const std::string& folder) {
  const Descriptor manifest(::open(manifest_in(folder).c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status {};
  if (!manifest.is_open() || fstat(manifest.get(), &status) != 0) return false;
  if (flock(manifest.get(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK) return true;
  const auto written =
      std::chrono::seconds(status.st_mtim.tv_sec) + std::chrono::nanoseconds(status.st_mtim.tv_nsec);
  return written >= start_of_job("SUREFUSE_DUMP_DIR").time_since_epoch();
}

/// Two runs in one folder would pass for one. Other ranks may be on other machines, and look for themselves.
void refuse_other_runs(const std::string& root, const std::string& rank) {
  for (const std::string& process : files::dumped_processes(root)) {
    const std::string its_rank = files::rank_of(process);
    if (!rank.empty() && !its_rank.empty() && its_rank != rank) continue;
    if (is_of_this_job(formatted("{}/{}", root, process))) continue;
    fail("'{}' already holds the dump of another run; remove it, or set SUREFUSE_DUMP_DIR to another folder",
         root);
  }
}

/// Finds this process a `folder` under `root`. Of several processes, only one can create a manifest.
Descriptor claim(const std::string& root, std::string& folder) {
  const std::optional<std::uint64_t> number = rank_in_job();
  const std::string rank = number ? formatted("{}{}/", files::kRankPrefix, *number) : "";
  refuse_other_runs(root, rank);
  for (int earlier = 0;; ++earlier) {
    folder = formatted("{}/{}{}", root, rank,
                       earlier == 0 ? "" : formatted("{}{}/", files::kProcessPrefix, earlier));
    folder.pop_back();
    create_folders(folder);
    const int file =
        ::open(manifest_in(folder).c_str(), O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0666);
    if (file < 0 && errno == EEXIST) continue;
    if (file < 0) fail_to("write", manifest_in(folder), errno);
    flock(file, LOCK_EX);  // until the process ends
    return Descriptor(file);
  }
}

/// A dump's process holds the lock while it runs, and one that was just killed needs a moment to die.
bool lock_once_ended(const Descriptor& manifest) {
  constexpr int kTries = 100;
  for (int i = 0; i < kTries; ++i) {
    if (flock(manifest.get(), LOCK_EX | LOCK_NB) == 0) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return false;
}

}  // namespace

std::shared_ptr<DumpWriter> DumpWriter::open(const std::string& folder) {
  static Mutex mutex;
  static std::map<std::string, std::shared_ptr<DumpWriter>> writers;
  create_folders(folder);
  std::error_code error;
  const std::string path = std::filesystem::canonical(folder, error);
  if (error) fail_to("write to", folder, error.value());

  const std::lock_guard lock(mutex);
  std::shared_ptr<DumpWriter>& writer = writers[path];
  if (!writer || !writer->is_current()) writer.reset(new DumpWriter(path));
  return writer;
}

DumpWriter::DumpWriter(const std::string& root)
    : root_(root), manifest_(claim(root, folder_)), process_(getpid()) {
  try {
    append_to_manifest(files::manifest_heading());
  } catch (const Error&) {
    unlink(manifest_in(folder_).c_str());
    throw;
  }
}

bool DumpWriter::is_current() const {
  struct stat status {};
  return process_ == getpid() && fstat(manifest_.get(), &status) == 0 && status.st_nlink > 0;
}

void DumpWriter::append_to_manifest(const std::string& line) {
  if (!manifest_.write_all(line)) {
    const int reason = errno;
    [[maybe_unused]] const int shortened = ftruncate(manifest_.get(), manifest_bytes_);
    fail_to("write", manifest_in(folder_), reason);
  }
  manifest_bytes_ += static_cast<off_t>(line.size());
}

void DumpWriter::write(const files::DumpedLaunch& launch, std::span<const std::string_view> contents,
                       std::span<const std::string_view> earlier_contents, std::span<const NewFile> code) {
  std::vector<NewFile> all;
  const auto add = [&](const std::string& name, std::string_view bytes) {
    all.push_back({formatted("{}/{}", folder_, name), bytes});
  };
  const std::lock_guard lock(mutex_);
  for (const NewFile& file : code) {
    if (!sources_.contains(file.path)) add(file.path, file.bytes);
  }
  for (std::size_t i = 0; i < launch.arguments.size(); ++i) {
    const files::DumpedArgument& argument = launch.arguments[i];
    if (argument.is_buffer()) add(launch.name_of(argument).file_name(), contents[i]);
    if (argument.updated_in_place) add(launch.file_name_before(argument), earlier_contents[i]);
  }

  const std::string line = files::manifest_line(launch);
  std::span<const NewFile> written;
  try {
    write_together(all);
    written = all;
    append_to_manifest(line);
  } catch (const Error& error) {
    for (const NewFile& file : written) unlink(file.path.c_str());
    fail("cannot dump launch {}, of {}: {}", launch.number, launch.kernel, error.what());
  }
  for (const NewFile& file : code) sources_.insert(file.path);
}

void remove_unfinished_launch(const std::string& folder) {
  const Descriptor manifest(::open(manifest_in(folder).c_str(), O_RDWR | O_CLOEXEC));
  std::string text;
  if (!manifest.is_open() || !lock_once_ended(manifest) || !manifest.read_all(text)) return;
  const std::size_t whole_lines = text.rfind('\n') + 1;
  if (whole_lines < text.size() && ftruncate(manifest.get(), static_cast<off_t>(whole_lines)) != 0)
    fail_to("write", manifest_in(folder), errno);
  const std::vector<files::DumpedLaunch> launches = files::parse_manifest(text.substr(0, whole_lines));
  const std::uint64_t next = launches.empty() ? 0 : launches.back().number + 1;
  for (const std::string& name : list_folder(folder)) {
    const auto parts = files::DumpName::parse(name.ends_with(".before") ? stem_of(name) + ".bin" : name);
    if (is_draft_name(name) || (parts && parts->launch >= next))
      unlink(formatted("{}/{}", folder, name).c_str());
  }
}

}  // namespace surefuse::runtime
