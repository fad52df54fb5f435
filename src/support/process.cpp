#include "support/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <sstream>
#include <system_error>

#include "support/descriptor.h"
#include "support/environment.h"
#include "support/error.h"
#include "support/files.h"
#include "support/fork.h"

namespace surefuse {
namespace {

[[noreturn]] void fail_to_run(const std::string& program, int code) {
  fail("cannot run '{}': {}", program, std::generic_category().message(code));
}

std::vector<char*> pointers_to(const std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> environment_with(const std::vector<std::string>& variables) {
  std::vector<std::string> environment = variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view name(*entry, std::strcspn(*entry, "=") + 1);
    const auto replaces = [&](const std::string& variable) { return variable.starts_with(name); };
    if (std::none_of(variables.begin(), variables.end(), replaces)) environment.emplace_back(*entry);
  }
  return environment;
}

pid_t start(const std::vector<std::string>& command, const std::vector<std::string>& environment,
            const Descriptor* output) {
  const std::vector<char*> arguments = pointers_to(command);
  const std::vector<char*> variables = pointers_to(environment);

  // Whatever this thread does with signals, the child must hear Ctrl-C, and of its own children's ends.
  sigset_t none;
  sigemptyset(&none);
  sigset_t restored = none;
  sigaddset(&restored, SIGCHLD);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setsigdefault(&attributes, &restored);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (output != nullptr) {
    posix_spawn_file_actions_adddup2(&actions, output->get(), STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output->get(), STDERR_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  }
  pid_t child = 0;
  const int code =
      posix_spawnp(&child, arguments[0], &actions, &attributes, arguments.data(), variables.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (code != 0) fail_to_run(command[0], code);
  return child;
}

void wait_for(pid_t child, const std::string& program, ProcessResult& result) {
  int status = 0;
  // A host that ignores SIGCHLD, as many servers do, is told no status. It then counts as 0.
  while (waitpid(child, &status, 0) < 0 && errno != ECHILD) {
    if (errno != EINTR) fail_to_run(program, errno);
  }
  result.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  result.status = WIFSIGNALED(status) ? 128 + result.signal : WEXITSTATUS(status);
}

bool is_program(const std::string& path) { return is_file(path) && access(path.c_str(), X_OK) == 0; }

}  // namespace

ProcessResult run_process(const std::vector<std::string>& command,
                          const std::vector<std::string>& variables) {
  const ForkGuard guard;  // a forked child would keep the pipe open for as long as it lives
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail_to_run(command[0], errno);
  const Descriptor reader(ends[0]);
  Descriptor writer(ends[1]);
  const pid_t child = start(command, environment_with(variables), &writer);
  writer.close();

  const ForkSafepoint waiting;
  ProcessResult result;
  if (!reader.read_all(result.output)) result.output.clear();
  wait_for(child, command[0], result);
  return result;
}

ProcessResult run_attached(const std::vector<std::string>& command, const std::vector<std::string>& variables,
                           const std::function<void(int)>& started) {
  const pid_t child = start(command, environment_with(variables), nullptr);
  started(child);
  ProcessResult result;
  wait_for(child, command[0], result);
  return result;
}

void check_not_interrupted(const ProcessResult& result, const std::string& program) {
  if (result.status == 128 + SIGINT) throw Interrupted(formatted("'{}' was interrupted", program));
}

std::string describe_ending(const ProcessResult& result) {
  return result.signal != 0 ? formatted("signal {}", result.signal) : formatted("status {}", result.status);
}

std::vector<std::string> path_folders() {
  std::istringstream path(environment_variable("PATH").value_or("/usr/bin:/bin"));
  std::vector<std::string> folders;
  for (std::string folder; std::getline(path, folder, ':');) {
    if (folder.starts_with('/')) folders.push_back(folder);
  }
  return folders;
}

std::optional<std::string> find_program(const std::string& name) {
  if (name.find('/') != std::string::npos) return is_program(name) ? std::optional(name) : std::nullopt;
  for (const std::string& folder : path_folders()) {
    std::string path = formatted("{}/{}", folder, name);
    if (is_program(path)) return path;
  }
  return std::nullopt;
}

}  // namespace surefuse
