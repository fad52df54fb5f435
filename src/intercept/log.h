// How the processes of a program tell the command that started it what happened: a file with a line of JSON
// for each event. The program's own exit status cannot say.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "files/json_fwd.h"

namespace surefuse::intercept {

// Each command sets one to the file's path.
inline constexpr const char* kSimulateLog = "SUREFUSE_SIMULATE_LOG";
inline constexpr const char* kCaptureLog = "SUREFUSE_CAPTURE_LOG";
/// The arguments of `--allow`, a line each.
inline constexpr const char* kAllowedFindings = "SUREFUSE_SIMULATE_ALLOW";
/// The name under which `capture` links NVIDIA's driver beside its stand-in.
inline constexpr const char* kRealDriver = "libsurefuse_driver.so";

class Log {
 public:
  explicit Log(const char* variable);

  bool is_open() const { return path_.has_value(); }
  /// Gives up if it cannot be written, since a finding must not be lost.
  void add(std::string_view event, const files::Json& value) const;
  /// Prints the message, and ends the process with status 2.
  [[noreturn]] void give_up(const std::string& message) const;

 private:
  bool append(std::string_view event, const files::Json& value) const;

  std::optional<std::string> path_;
};

/// Of all the processes.
struct Summary {
  bool used_cuda = false;
  std::int64_t launches = 0;  // of those that ended normally
  std::int64_t dumped = 0;
  std::vector<files::Json> findings;
  std::vector<std::string> errors;
  std::vector<std::string> dump_folders;
};

Summary read_log(const std::string& path);

}  // namespace surefuse::intercept
