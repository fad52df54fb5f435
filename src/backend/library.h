// Shared libraries that are opened at run time.
#pragma once

#include <dlfcn.h>

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/error.h"

namespace surefuse::backend {

constexpr int kOpenMode = RTLD_NOW | RTLD_LOCAL;

/// Where one of a GPU vendor's libraries may be.
struct LibraryPlaces {
  const char* title;                          // for messages
  const char* variable;                       // names the file outright; may be null
  std::vector<const char*> names;             // the best first
  std::vector<const char*> prefix_variables;  // name the vendor's toolkit
  const char* usual_prefix;
  std::vector<const char*> wheel_folders;  // below a Python environment's packages
};

/// Offers `takes` what could be given to `open_library`, until it returns true: only the file that the
/// variable names, or else those already in the process, on the loader's path, in the toolkit and in Python
/// environments.
void search_library(const LibraryPlaces& places, const std::function<bool(const std::string&)>& takes);

/// The first of those.
std::optional<std::string> find_library(const LibraryPlaces& places);

/// It stays loaded. Throws an `Error` with the loader's reason.
void* open_library(const std::string& path, std::string_view title);

/// Sorted paths; none if the folder cannot be read.
std::vector<std::string> entries_starting_with(const std::string& folder, std::string_view prefix);

/// Why this thread's last `dlopen` failed.
inline std::string loader_error() {
  const char* reason = dlerror();
  return reason == nullptr ? "unknown reason" : reason;
}

/// Sets `function` to a symbol of `library`, which messages call `owner`.
template <class Function>
void bind_function(Function*& function, void* library, const char* symbol, const std::string& owner) {
  function = reinterpret_cast<Function*>(dlsym(library, symbol));
  if (function == nullptr) fail("{} has no function '{}'", owner, symbol);
}

}  // namespace surefuse::backend
