// A lock for short sections on the data path.
#pragma once

#include <atomic>

#include "os/futex.h"

namespace weft::os {

// Unlocking is a plain store, so it does not wait for earlier stores to reach other cores. The
// price is that it can miss a waiter who is just falling asleep; waiters therefore sleep briefly.
class Mutex {
 public:
  void lock() {
    if (locked_.exchange(1, std::memory_order_acquire) != 0) wait_and_lock();
  }

  // Gives way to waiters, so that a thread that polls in a loop cannot starve them.
  bool try_lock() {
    return waiters_.load(std::memory_order_relaxed) == 0 &&
           locked_.exchange(1, std::memory_order_acquire) == 0;
  }

  void unlock() {
    locked_.store(0, std::memory_order_release);
    if (wake_wanted_.load(std::memory_order_relaxed)) wake_waiters();
  }

  // For a thread that has just unlocked and is about to lock again: lets any waiter go first.
  void give_way() const;

 private:
  void wait_and_lock();
  void wake_waiters();

  FutexWord locked_{0};
  std::atomic<unsigned> waiters_{0};
  std::atomic<bool> wake_wanted_{false};
};

}  // namespace weft::os
