#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>

#include "cli/command.h"
#include "cli/interrupt.h"
#include "support/error.h"

int main(int count, char** arguments) {
  std::signal(SIGXFSZ, SIG_IGN);  // a write past the limit on a file's size fails like one to a full disk
  std::signal(SIGCHLD, SIG_DFL);  // if it came ignored, no child's status could be read
  surefuse::cli::clean_up_when_interrupted();
  const surefuse::cli::Console console{
      .out =
          [](std::string_view text) {
            if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
              surefuse::fail("cannot write to standard output: {}", std::strerror(errno));
            }
          },
      .err = [](std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); },
      .out_is_terminal = isatty(STDOUT_FILENO) != 0,
      .err_is_terminal = isatty(STDERR_FILENO) != 0};
  return static_cast<int>(surefuse::cli::run_command({arguments + 1, arguments + count}, console));
}
