#pragma once

#include "support/format.h"
#include "surefuse/error.h"

namespace surefuse {

/// Throws an `Error`: something that the user can put right.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> pattern, Args&&... arguments) {
  throw Error(format_erased(pattern, fmt::make_format_args(arguments...)));
}

/// Throws an `InternalError`: one of our own invariants is broken.
template <class... Args>
[[noreturn]] void internal_error(fmt::format_string<Args...> pattern, Args&&... arguments) {
  throw InternalError("internal error: " + format_erased(pattern, fmt::make_format_args(arguments...)));
}

inline void invariant(bool holds, const char* what) {
  if (!holds) internal_error("expected that {}", what);
}

}  // namespace surefuse
