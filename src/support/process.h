// Runs other programs. No argument ever passes through a shell.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "surefuse/error.h"

namespace surefuse {

struct ProcessResult {
  int status = 0;      // as a shell gives it: 128 plus the number of a fatal signal
  int signal = 0;      // 0 if it exited
  std::string output;  // stdout and stderr together
};

/// Runs `command[0]`, looked for on `PATH`, with no input. Throws an `Error` if it cannot be started.
/// Each of `variables`, as "NAME=value", is added to its environment, or replaces what this process has.
ProcessResult run_process(const std::vector<std::string>& command,
                          const std::vector<std::string>& variables = {});

/// As `run_process`, but the program has this process's input and output. `started` is told its process id.
ProcessResult run_attached(const std::vector<std::string>& command, const std::vector<std::string>& variables,
                           const std::function<void(int)>& started);

/// A program that we ran died of Ctrl-C, which a terminal sends to all the processes of a job.
class Interrupted : public Error {
 public:
  using Error::Error;
};

/// Throws `Interrupted` if that is how `program` ended.
void check_not_interrupted(const ProcessResult& result, const std::string& program);

/// "status 3" or "signal 9"
std::string describe_ending(const ProcessResult& result);

/// The absolute folders of `PATH`, in order.
std::vector<std::string> path_folders();

/// The executable file of this name on `PATH`, or at this path if it has a slash.
std::optional<std::string> find_program(const std::string& name);

}  // namespace surefuse
