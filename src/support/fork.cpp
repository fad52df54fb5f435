#include "support/fork.h"

#include <pthread.h>

#include <utility>

namespace surefuse {
namespace {

// Guards share it, and fork() takes it alone. It prefers readers, so a guarded thread may wait for another.
pthread_rwlock_t gate = PTHREAD_RWLOCK_INITIALIZER;
thread_local int guards = 0;
std::uint32_t generation = 1;  // a child's is its parent's plus 1

void enter() {
  if (guards++ == 0) pthread_rwlock_rdlock(&gate);
}

void leave() {
  if (--guards == 0) pthread_rwlock_unlock(&gate);
}

// A library that we call may itself fork, so the forking thread may have guards.
void before_fork() {
  if (guards > 0) pthread_rwlock_unlock(&gate);
  pthread_rwlock_wrlock(&gate);
}

void after_fork_in_parent() {
  pthread_rwlock_unlock(&gate);
  if (guards > 0) pthread_rwlock_rdlock(&gate);
}

void after_fork_in_child() {
  ++generation;
  // Unlocking is not enough: the lock knows its writer by a thread ID, and counts waiters that are gone.
  pthread_rwlock_unlock(&gate);
  pthread_rwlock_init(&gate, nullptr);
  if (guards > 0) pthread_rwlock_rdlock(&gate);
}

[[maybe_unused]] const int kHandlers = pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);

}  // namespace

ForkGuard::ForkGuard() { enter(); }
ForkGuard::~ForkGuard() { leave(); }

ForkSafepoint::ForkSafepoint() : suspended_(std::exchange(guards, 0)) {
  if (suspended_ > 0) pthread_rwlock_unlock(&gate);
}

ForkSafepoint::~ForkSafepoint() {
  if (suspended_ > 0) pthread_rwlock_rdlock(&gate);
  guards = suspended_;
}

void Mutex::lock() {
  enter();
  while (holder_.exchange(generation, std::memory_order_acquire) == generation) {
    const ForkSafepoint waiting;
    holder_.wait(generation);
  }
}

void Mutex::unlock() {
  holder_ = 0;
  holder_.notify_all();
  leave();
}

}  // namespace surefuse
