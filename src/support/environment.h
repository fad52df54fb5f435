// Environment variables, read one way everywhere.
#pragma once

#include <cstdlib>
#include <optional>
#include <string>

namespace surefuse {

/// An empty variable counts as one that is not set.
inline std::optional<std::string> environment_variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

}  // namespace surefuse
