#include "backend/library.h"

#include <filesystem>

#include "support/environment.h"
#include "support/files.h"
#include "support/process.h"

namespace surefuse::backend {
namespace {

/// The toolkit's, and those of the Python environments that may hold a wheel: ours, and any on `PATH`.
std::vector<std::string> installation_prefixes(const LibraryPlaces& places) {
  std::vector<std::string> prefixes;
  for (const char* variable : places.prefix_variables) {
    if (const auto prefix = environment_variable(variable)) prefixes.push_back(*prefix);
  }
  std::error_code ignored;
  prefixes.push_back(folder_of(std::filesystem::read_symlink("/proc/self/exe", ignored)) + "/..");
  for (const std::string& folder : path_folders()) prefixes.push_back(folder + "/..");
  prefixes.emplace_back(places.usual_prefix);
  return prefixes;
}

std::vector<std::string> library_folders(const LibraryPlaces& places, const std::string& prefix) {
  std::vector<std::string> folders{prefix + "/lib64", prefix + "/lib"};
  for (const std::string& python : entries_starting_with(prefix + "/lib", "python3")) {
    for (const char* packages : {"site-packages", "dist-packages"}) {
      for (const char* wheel : places.wheel_folders) {
        folders.push_back(formatted("{}/{}/{}", python, packages, wheel));
      }
    }
  }
  return folders;
}

}  // namespace

std::vector<std::string> entries_starting_with(const std::string& folder, std::string_view prefix) {
  std::vector<std::string> paths;
  try {
    for (const std::string& name : list_folder(folder)) {
      if (name.starts_with(prefix)) paths.push_back(formatted("{}/{}", folder, name));
    }
  } catch (const Error&) {
    return {};  // a folder that is missing or closed to us holds nothing that we can use
  }
  return paths;
}

void search_library(const LibraryPlaces& places, const std::function<bool(const std::string&)>& takes) {
  if (auto path = places.variable != nullptr ? environment_variable(places.variable) : std::nullopt) {
    if (!is_file(*path))
      fail("cannot find the {} library '{}' that {} names", places.title, *path, places.variable);
    takes(*path);
    return;
  }
  for (const int mode : {kOpenMode | RTLD_NOLOAD, kOpenMode}) {
    for (const char* name : places.names) {
      if (dlopen(name, mode) != nullptr && takes(name)) return;
    }
  }
  for (const std::string& prefix : installation_prefixes(places)) {
    for (const std::string& folder : library_folders(places, prefix)) {
      for (const char* name : places.names) {
        if (const std::string path = formatted("{}/{}", folder, name); is_file(path) && takes(path)) return;
      }
    }
  }
}

std::optional<std::string> find_library(const LibraryPlaces& places) {
  std::optional<std::string> first;
  search_library(places, [&](const std::string& path) {
    first = path;
    return true;
  });
  return first;
}

void* open_library(const std::string& path, std::string_view title) {
  void* library = dlopen(path.c_str(), kOpenMode);
  if (library == nullptr) fail("cannot load {}: {}", title, loader_error());
  return library;
}

}  // namespace surefuse::backend
