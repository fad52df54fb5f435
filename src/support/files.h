// Files and folders. A failure is an `Error` that names the path and the system's reason.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace surefuse {

/// Reads pipes too.
std::string read_file(const std::string& path);

/// As UTF-8, without a byte-order mark.
std::string read_text_file(const std::string& path);

enum class Writing : std::uint8_t {
  Replace,  // an old file's permissions, and links to it, are kept
  New,      // an old file is an error
  Private,  // only this user can read or change it, and a link is replaced and not followed
};

/// The file holds all the pieces, or on failure is left as it was. Its folder must exist.
void write_pieces(const std::string& path, std::span<const std::string_view> pieces,
                  Writing writing = Writing::Replace);
inline void write_file(const std::string& path, std::string_view bytes, Writing writing = Writing::Replace) {
  write_pieces(path, {&bytes, 1}, writing);
}

struct NewFile {
  std::string path;
  std::string_view bytes;
};

/// None of the files appears until all are written, and on failure none is left. An old file is an error.
/// Those that view the same memory become hard links to one file.
void write_together(std::span<const NewFile> files);

/// Whether this is the name that a file has while it is being written.
bool is_draft_name(std::string_view name);

/// For a process that is about to die of a signal: removes its drafts and temporary folders, and from then on
/// blocks every thread that would make another.
void abandon_unfinished_files();

/// "cannot `action` 'path': the reason for the `errno` of this value"
[[noreturn]] void fail_to(const char* action, const std::string& path, int code);

/// Creates the folder and its parents, where they are missing.
void create_folders(const std::string& path);

bool is_file(const std::string& path);
bool is_folder(const std::string& path);

/// The names in a folder, sorted.
std::vector<std::string> list_folder(const std::string& path);

/// "a/b.c" has the folder "a" and the stem "b"; "b.c" has the folder ".".
std::string folder_of(const std::string& path);
std::string stem_of(const std::string& path);

/// A new folder under `TMPDIR` that only this user can enter. It is removed with all that it holds.
class TemporaryFolder {
 public:
  TemporaryFolder();
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  const std::string& path() const { return path_; }
  std::string operator/(std::string_view name) const { return path_ + "/" + std::string(name); }

 private:
  std::string path_;
};

}  // namespace surefuse
