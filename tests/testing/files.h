// Whole folders as values, and small programs of a test's own.
#pragma once

#include <sys/stat.h>

#include <map>
#include <string>

#include "support/files.h"

namespace surefuse::test {

/// From a path under a folder to the file's bytes.
using Files = std::map<std::string, std::string>;

inline Files files_under(const std::string& folder, const std::string& prefix = "") {
  Files files;
  for (const std::string& name : list_folder(folder)) {
    const std::string path = (folder + "/").append(name);
    if (is_folder(path)) {
      files.merge(files_under(path, prefix + name + "/"));
    } else {
      files[prefix + name] = read_file(path);
    }
  }
  return files;
}

/// Returns the folder.
inline std::string write_files(const std::string& folder, const Files& files) {
  create_folders(folder);
  for (const auto& [name, bytes] : files) {
    const std::string path = (folder + "/").append(name);
    create_folders(folder_of(path));
    write_file(path, bytes);
  }
  return folder;
}

/// Returns the path.
inline std::string write_script(const std::string& path, const std::string& body) {
  write_file(path, "#!/bin/sh\n" + body + "\n");
  chmod(path.c_str(), 0700);
  return path;
}

}  // namespace surefuse::test
