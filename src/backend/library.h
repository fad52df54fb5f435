// Shared libraries that are opened at run time.
#pragma once

#include <dlfcn.h>

#include <string>

#include "support/error.h"

namespace surefuse::backend {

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
