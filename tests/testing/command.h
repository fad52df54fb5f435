// Runs the `surefuse` command in the test's own process.
#pragma once

#include <ostream>
#include <string>
#include <vector>

#include "cli/command.h"

namespace surefuse::test {

struct CommandResult {
  int status = 0;
  std::string out;
  std::string err;
};

inline std::ostream& operator<<(std::ostream& stream, const CommandResult& result) {
  return stream << "status " << result.status << "\n" << result.out << result.err;
}

inline CommandResult run_surefuse(const std::vector<std::string>& arguments) {
  CommandResult result;
  const cli::Console console{[&](std::string_view text) { result.out += text; },
                             [&](std::string_view text) { result.err += text; }};
  result.status = static_cast<int>(cli::run_command(arguments, console));
  return result;
}

}  // namespace surefuse::test
