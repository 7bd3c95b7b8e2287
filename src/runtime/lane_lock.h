// The lock of one lane. Letting go of it is when what the lane has put off gets done.
#pragma once

#include "os/mutex.h"
#include "runtime/work.h"

namespace weft::runtime {

class LaneLock {
 public:
  LaneLock(const engine::Lane& lane, Work& work) : lane_(lane), work_(work) {}

  void lock() { mutex_.lock(); }
  bool try_lock() { return mutex_.try_lock(); }
  void unlock() {
    const bool has_put_off = lane_.has_put_off();
    mutex_.unlock();
    if (has_put_off) [[unlikely]]
      work_.do_put_off();
  }

  // Unlocking this leaves what has been put off undone.
  os::Mutex& mutex() { return mutex_; }

 private:
  const engine::Lane& lane_;
  Work& work_;
  os::Mutex mutex_;
};

}  // namespace weft::runtime
