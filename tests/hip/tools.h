// What these tests need beyond a compiler. `scripts/install_missing.sh VENV hip` gets it all.
#pragma once

#include <gtest/gtest.h>

#include <string>

#include "backend/compiler.h"
#include "support/environment.h"
#include "support/process.h"
#include "surefuse/error.h"

namespace surefuse::test {

inline std::string lacking(const std::string& what) { return "this test needs " + what; }

inline std::string missing_program(const std::string& name) {
  return find_program(name) ? "" : lacking(name);
}

inline std::string missing_hiprtc() {
  try {
    backend::open_compiler(plan::find_target("gfx942"));
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace surefuse::test

/// Skips the test if there is a reason; with `CI=true`, fails it.
#define SUREFUSE_NEEDS(reason)                                           \
  if (const std::string why = (reason); !why.empty()) {                  \
    if (::surefuse::environment_variable("CI") == "true") FAIL() << why; \
    GTEST_SKIP() << why;                                                 \
  }
