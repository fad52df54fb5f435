// What the tests of the command share: a scratch folder, and the command in this process or in its own.
#pragma once

#include <gmock/gmock.h>

#include <filesystem>
#include <sstream>

#include "files/json.h"
#include "support/format.h"
#include "support/process.h"
#include "testing/command.h"
#include "testing/devices.h"
#include "testing/environment.h"
#include "testing/files.h"

namespace surefuse::test {

using files::Json;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

/// The build puts it beside the tests.
inline std::string command_path() {
  return folder_of(std::filesystem::read_symlink("/proc/self/exe")) + "/surefuse";
}

class InScratchFolder {
 protected:
  std::string path(const std::string& name) const { return scratch_ / name; }
  void write(const std::string& name, const std::string& bytes) const {
    write_files(scratch_.path(), {{name, bytes}});
  }

  /// Splits at spaces, and takes "@" for the scratch folder and its slash.
  std::vector<std::string> words(const std::string& line) const {
    std::vector<std::string> all;
    std::istringstream stream(line);
    for (std::string word; stream >> word;) {
      if (const std::size_t at = word.find('@'); at != std::string::npos) word.replace(at, 1, path(""));
      all.push_back(word);
    }
    return all;
  }

  CommandResult surefuse(const std::string& line) const { return run_surefuse(words(line)); }
  Json report(const std::string& line) const { return files::parse_json(surefuse(line + " --json").out); }

  /// In a process of its own, with these further variables.
  ProcessResult process(const std::string& variables, const std::string& line) const {
    std::vector<std::string> command = words(line);
    command.insert(command.begin(), command_path());
    return run_process(command, words(variables));
  }

 private:
  TemporaryFolder scratch_;
};

inline CommandResult as_command(const CommandResult& result) { return result; }
inline CommandResult as_command(const ProcessResult& result) { return {result.status, result.output}; }

MATCHER_P2(Ends, status, text, formatted("ends with status {} and says '{}'", status, text)) {
  const CommandResult result = as_command(arg);
  *result_listener << result;
  return result.status == status && (result.out + result.err).find(text) != std::string::npos;
}

inline auto succeeds() { return Ends(0, ""); }

}  // namespace surefuse::test
