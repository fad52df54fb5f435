// Changes an environment variable for the length of a test.
#pragma once

#include <cstdlib>
#include <optional>
#include <string>

#include "support/environment.h"

namespace surefuse::test {

class ScopedVariable {
 public:
  ScopedVariable(const char* name, const std::string& value) : name_(name), old_(environment_variable(name)) {
    setenv(name, value.c_str(), 1);
  }
  ~ScopedVariable() { old_ ? setenv(name_, old_->c_str(), 1) : unsetenv(name_); }
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;

 private:
  const char* name_;
  std::optional<std::string> old_;
};

}  // namespace surefuse::test
