#include "cli/interrupt.h"

#include <unistd.h>

#include <csignal>
#include <system_error>
#include <thread>

#include "support/descriptor.h"
#include "support/files.h"

namespace surefuse::cli {
namespace {

/// A thread may do what a handler may not.
void wait_and_die(sigset_t signals) {
  int signal = 0;
  sigwait(&signals, &signal);
  abandon_unfinished_files();
  Descriptor(dup(STDERR_FILENO)).write_all("\nsurefuse: interrupted\n");
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
  raise(signal);  // a shell stops its script only if the command dies of the signal
}

}  // namespace

void clean_up_when_interrupted() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction now {};
    if (sigaction(signal, nullptr, &now) == 0 && now.sa_handler != SIG_IGN) sigaddset(&signals, signal);
  }
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  try {
    std::thread(wait_and_die, signals).detach();
  } catch (const std::system_error&) {
    pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
  }
}

}  // namespace surefuse::cli
