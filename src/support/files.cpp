#include "support/files.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <set>
#include <system_error>
#include <utility>

#include "support/descriptor.h"
#include "support/encoding.h"
#include "support/environment.h"
#include "support/error.h"
#include "support/fork.h"

namespace surefuse {
namespace {

namespace fs = std::filesystem;

void write_and_close(Descriptor& file, const std::string& path, std::span<const std::string_view> pieces) {
  for (const std::string_view piece : pieces) {
    if (!file.write_all(piece)) fail_to("write", path, errno);
  }
  if (!file.close()) fail_to("write", path, errno);
}

constexpr std::string_view kDraftPrefix = ".surefuse-";
constexpr std::string_view kDraftSuffix = ".part";

/// The drafts and temporary folders of this process.
struct Unfinished {
  Mutex mutex;
  std::set<std::string> paths;
};

Unfinished& unfinished() {
  static Unfinished& all = *new Unfinished;
  return all;
}

// A child would otherwise inherit paths that are not its own.
[[maybe_unused]] const int kForkHandler =
    (unfinished(), pthread_atfork(nullptr, nullptr, [] { unfinished().paths.clear(); }));

void forget(const std::string& path) {
  const std::lock_guard lock(unfinished().mutex);
  unfinished().paths.erase(path);
}

/// Unlike `mkstemp`, this leaves the permissions to `mode` and the umask.
Descriptor create_draft(const std::string& folder, mode_t mode, std::string& draft) {
  const std::lock_guard lock(unfinished().mutex);
  for (int attempt = 0;; ++attempt) {
    draft = formatted("{}/{}{}-{}{}", folder, kDraftPrefix, getpid(), attempt, kDraftSuffix);
    if (unfinished().paths.contains(draft)) continue;
    const int file = open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (file >= 0) unfinished().paths.insert(draft);
    if (file >= 0 || errno != EEXIST) return Descriptor(file);
  }
}

}  // namespace

void fail_to(const char* action, const std::string& path, int code) {
  fail("cannot {} '{}': {}", action, path, std::generic_category().message(code));
}

std::string read_file(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string bytes;
  if (!file.is_open() || !file.read_all(bytes)) fail_to("read", path, errno);
  return bytes;
}

std::string read_text_file(const std::string& path) { return as_utf8(read_file(path), path); }

void write_pieces(const std::string& path, std::span<const std::string_view> pieces, Writing writing) {
  struct stat old {};
  const bool exists = writing != Writing::Private && stat(path.c_str(), &old) == 0;
  if (exists && writing == Writing::New) fail_to("write", path, EEXIST);
  if (exists && !S_ISREG(old.st_mode)) {  // a pipe or a terminal must not be replaced by a file
    Descriptor file(open(path.c_str(), O_WRONLY | O_CLOEXEC));
    if (!file.is_open()) fail_to("write", path, errno);
    write_and_close(file, path, pieces);
    return;
  }

  std::error_code unresolved;
  const std::string linked = exists ? fs::canonical(path, unresolved).string() : path;
  const std::string& destination = unresolved ? path : linked;
  std::string draft;
  Descriptor file = create_draft(folder_of(destination), writing == Writing::Private ? 0600 : 0666, draft);
  if (!file.is_open()) fail_to("write", path, errno);
  try {
    if (exists) fchmod(file.get(), old.st_mode & 0777);
    write_and_close(file, path, pieces);
    if (rename(draft.c_str(), destination.c_str()) != 0) fail_to("write", path, errno);
  } catch (...) {
    unlink(draft.c_str());
    forget(draft);
    throw;
  }
  forget(draft);
}

void write_together(std::span<const NewFile> files) {
  const auto first_like = [&](const NewFile& file) {
    return &*std::ranges::find_if(files, [&](const NewFile& other) {
      return other.bytes.data() == file.bytes.data() && other.bytes.size() == file.bytes.size();
    });
  };
  std::vector<std::string> drafts(files.size());
  std::size_t published = 0;
  try {
    for (std::size_t i = 0; i < files.size(); ++i) {
      const auto& [path, bytes] = files[i];
      if (access(path.c_str(), F_OK) == 0) fail_to("write", path, EEXIST);
      if (first_like(files[i]) != &files[i]) continue;
      Descriptor file = create_draft(folder_of(path), 0666, drafts[i]);
      if (!file.is_open()) fail_to("write", path, errno);
      write_and_close(file, path, {&bytes, 1});
    }
    for (; published < files.size(); ++published) {
      const NewFile& file = files[published];
      if (!drafts[published].empty()) {
        if (rename(drafts[published].c_str(), file.path.c_str()) != 0) fail_to("write", file.path, errno);
        forget(std::exchange(drafts[published], ""));
      } else if (link(first_like(file)->path.c_str(), file.path.c_str()) != 0) {
        write_file(file.path, file.bytes, Writing::New);  // not every file system has links
      }
    }
  } catch (...) {
    for (std::size_t i = 0; i < files.size(); ++i) {
      unlink((i < published ? files[i].path : drafts[i]).c_str());
      forget(drafts[i]);
    }
    throw;
  }
}

bool is_draft_name(std::string_view name) {
  return name.starts_with(kDraftPrefix) && name.ends_with(kDraftSuffix);
}

void abandon_unfinished_files() {
  unfinished().mutex.lock();
  std::error_code ignored;
  for (const std::string& path : unfinished().paths) fs::remove_all(path, ignored);
}

void create_folders(const std::string& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) fail_to("create the folder", path, error.value());
}

bool is_file(const std::string& path) {
  std::error_code missing;
  return fs::is_regular_file(path, missing);
}

bool is_folder(const std::string& path) {
  std::error_code missing;
  return fs::is_directory(path, missing);
}

std::vector<std::string> list_folder(const std::string& path) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(path, error), end; !error && entry != end; entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  if (error) fail_to("list the folder", path, error.value());
  std::sort(names.begin(), names.end());
  return names;
}

std::string folder_of(const std::string& path) {
  const std::string folder = fs::path(path).parent_path();
  return folder.empty() ? "." : folder;
}

std::string stem_of(const std::string& path) { return fs::path(path).stem(); }

TemporaryFolder::TemporaryFolder() {
  const std::string parent = environment_variable("TMPDIR").value_or("/tmp");
  path_ = parent + "/surefuse-XXXXXX";
  const std::lock_guard lock(unfinished().mutex);
  if (mkdtemp(path_.data()) == nullptr) fail_to("create a temporary folder in", parent, errno);
  unfinished().paths.insert(path_);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
  forget(path_);
}

}  // namespace surefuse
