#include "os/mutex.h"

#include <sched.h>

#include "os/thread.h"

namespace weft::os {

void Mutex::wait_and_lock() {
  constexpr unsigned kSpinsBeforeSleep = 200;
  constexpr std::chrono::microseconds kLongestSleep{500};

  ++waiters_;
  for (unsigned spins = 0; locked_.load(std::memory_order_relaxed) != 0 ||
                           locked_.exchange(1, std::memory_order_acquire) != 0;
       ++spins) {
    if (spins < kSpinsBeforeSleep) {
      cpu_relax();
    } else {
      wake_wanted_ = true;
      futex_wait_for(locked_, 1, kLongestSleep);
    }
  }
  --waiters_;
}

void Mutex::give_way() const {
  while (waiters_.load(std::memory_order_relaxed) != 0 &&
         locked_.load(std::memory_order_relaxed) == 0) {
    sched_yield();
  }
}

void Mutex::wake_waiters() {
  wake_wanted_ = false;
  futex_wake_all(locked_);
}

}  // namespace weft::os
