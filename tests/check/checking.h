// Runs `surefuse check` on files that a test writes.
#pragma once

#include <gmock/gmock.h>

#include <set>
#include <sstream>
#include <string>
#include <vector>

#include "files/json.h"
#include "support/files.h"
#include "testing/command.h"
#include "testing/devices.h"

namespace surefuse::check {

using test::CommandResult;

/// `options` are separated by spaces.
inline CommandResult check_files(const std::string& kernel, const std::string& spec,
                                 const std::string& options) {
  std::vector<std::string> arguments{"check", kernel, "--spec", spec};
  std::istringstream words(options);
  for (std::string word; words >> word;) arguments.push_back(word);
  return test::run_surefuse(arguments);
}

/// Of the findings in a JSON report.
inline std::set<std::string> kinds(const CommandResult& result) {
  const files::Json report = files::parse_json(result.out);
  std::set<std::string> names;
  for (const files::Json& finding : report.at("findings"))
    names.insert(finding.at("kind").get<std::string>());
  return names;
}

MATCHER(Passes, "") { return arg.status == 0; }
MATCHER_P(FailsWith, text, "") { return arg.status == 1 && arg.out.find(text) != std::string::npos; }
MATCHER_P(IsRefusedWith, text, "") {
  return arg.status == 2 && arg.out.empty() && arg.err.find(text) != std::string::npos;
}

class Checking : public ::testing::Test {
 protected:
  void SetUp() override { SUREFUSE_NEEDS_NVRTC(); }

  std::string save(const std::string& name, std::string_view text) const {
    write_file(folder_ / name, text);
    return folder_ / name;
  }

  CommandResult check(std::string_view source, std::string_view spec, const std::string& options,
                      const std::string& name = "k.cu") const {
    return check_files(save(name, source), save("spec.fuse", spec), options);
  }

  TemporaryFolder folder_;
};

}  // namespace surefuse::check
