// Whether other busy threads are competing for this one's core.
#pragma once

#include <sched.h>

#include <atomic>

#include "os/clock.h"

namespace weft::runtime {

// A spinning thread yields, since it may be holding the very core that its peer needs. But a thread
// that never yields back takes a whole time slice each time, where a sleeper would be woken at
// once.
class Crowding {
 public:
  // Yields and returns true; or, while yields have been slow, returns false.
  bool try_yield() {
    const os::Time start = os::now();
    if (start < crowded_until_.load(std::memory_order_relaxed)) return false;
    sched_yield();
    const os::Time end = os::now();
    if (end - start < kSlowYield) return true;
    // One slow yield may be a kernel thread's turn. Two in quick succession are a crowd.
    if (start - last_slow_yield_.exchange(end, std::memory_order_relaxed) < kSuccession) {
      crowded_until_.store(end + kCrowdedTime, std::memory_order_relaxed);
      last_slow_yield_.store(end + kCrowdedTime, std::memory_order_relaxed);
    }
    return true;
  }

 private:
  static constexpr std::chrono::microseconds kSlowYield{500};
  static constexpr std::chrono::milliseconds kSuccession{5};
  static constexpr std::chrono::milliseconds kCrowdedTime{50};

  std::atomic<os::Time> crowded_until_{};
  std::atomic<os::Time> last_slow_yield_{};
};

}  // namespace weft::runtime
