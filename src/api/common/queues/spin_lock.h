// The data path's lock: one atomic operation when it is free, where a mutex needs two.
#pragma once

#include <atomic>
#include <chrono>
#include <thread>

#include "os/thread.h"

namespace weft::api {

class SpinLock {
 public:
  void lock() {
    while (held_.exchange(true, std::memory_order_acquire)) [[unlikely]] {
        wait_until_free();
      }
  }
  void unlock() { held_.store(false, std::memory_order_release); }

 private:
  // The holder may be in a system call, or preempted by this very thread.
  [[gnu::noinline]] void wait_until_free() const {
    constexpr int kSpins = 200;
    for (int spins = 0; held_.load(std::memory_order_relaxed); ++spins) {
      if (spins < kSpins) {
        os::cpu_relax();
      } else {
        const os::NoCancellation no_cancellation;
        std::this_thread::sleep_for(std::chrono::microseconds(1));
      }
    }
  }

  std::atomic<bool> held_ = false;
};

}  // namespace weft::api
