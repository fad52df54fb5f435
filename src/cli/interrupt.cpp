#include "cli/interrupt.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <system_error>
#include <thread>

#include "support/descriptor.h"
#include "support/files.h"

namespace surefuse::cli {
namespace {

std::atomic<int> program = 0;
std::atomic<int> passed_signal = 0;

int wait_for_own(const sigset_t& signals) {
  for (siginfo_t info{};;) {
    if (sigwaitinfo(&signals, &info) < 0) continue;
    const int process = program;
    if (process == 0) return info.si_signo;
    passed_signal = info.si_signo;
    if (info.si_code != SI_KERNEL) kill(process, info.si_signo);  // a terminal has told the program itself
  }
}

/// A thread may do what a handler may not.
void wait_and_die(sigset_t signals) {
  const int signal = wait_for_own(signals);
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

void pass_interrupts_to(int process) { program = process; }

void die_if_interrupted_by(int signal) {
  if (signal == 0 || signal != passed_signal) return;
  kill(getpid(), signal);
  for (;;) pause();
}

}  // namespace surefuse::cli
