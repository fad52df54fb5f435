// Lets a test look at an error's message.
#pragma once

#include <string>

#include "surefuse/error.h"

namespace surefuse::test {

/// The message of the `Error` that `action` throws.
template <class Action>
std::string error_of(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "(no error)";
}

}  // namespace surefuse::test
