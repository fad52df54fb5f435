#include "support/parallel.h"

#include <sched.h>

#include <atomic>
#include <exception>
#include <system_error>
#include <thread>
#include <vector>

#include "support/fork.h"

namespace surefuse {
namespace {

std::size_t usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores)
                                                          : std::thread::hardware_concurrency();
}

/// Threads beside their callers', over all calls that are in progress.
std::atomic<std::size_t> helpers = 0;

bool reserve_helper(std::size_t cores) {
  if (helpers++ + 1 < cores) return true;
  --helpers;
  return false;
}

}  // namespace

void run_in_parallel(std::size_t count, const std::function<void(std::size_t)>& job) {
  std::vector<std::exception_ptr> failures(count);
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t i = next++; i < count; i = next++) {
      try {
        const ForkGuard guard;
        job(i);
      } catch (...) {
        failures[i] = std::current_exception();
        next = count;  // every job before this one has been started
      }
    }
  };

  const std::size_t cores = count < 2 ? count : usable_cores();
  std::vector<std::thread> threads;
  while (threads.size() + 1 < count && reserve_helper(cores)) {
    try {
      threads.emplace_back([&] {
        work();
        --helpers;
      });
    } catch (const std::system_error&) {
      --helpers;
      break;  // the threads that exist do all the jobs
    }
  }
  work();
  for (std::thread& thread : threads) {
    const ForkSafepoint waiting;
    thread.join();
  }

  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace surefuse
