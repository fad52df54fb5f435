// Lets any thread call fork() while others compile or launch.
//
// A child has only the thread that forked, so what the others were changing stays half changed, and their
// locks stay held. So fork() waits until each of them is at a safepoint: outside every `ForkGuard`, or in a
// long wait.
#pragma once

#include <atomic>
#include <cstdint>

namespace surefuse {

/// While one lives, fork() in another thread waits. They may be nested.
class ForkGuard {
 public:
  ForkGuard();
  ~ForkGuard();
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;
};

/// Suspends this thread's guards, for a wait in which all that its mutexes protect is consistent.
class ForkSafepoint {
 public:
  ForkSafepoint();
  ~ForkSafepoint();
  ForkSafepoint(const ForkSafepoint&) = delete;
  ForkSafepoint& operator=(const ForkSafepoint&) = delete;

 private:
  int suspended_;
};

/// Its holder has a `ForkGuard`. A child that was forked at the holder's safepoint finds it unlocked.
class Mutex {
 public:
  void lock();
  void unlock();

 private:
  std::atomic<std::uint32_t> holder_ = 0;  // the generation of the holder's process
};

}  // namespace surefuse
