// An object that is made on first use and never destroyed. A child of fork() makes its own.
#pragma once

#include <pthread.h>

#include <atomic>
#include <mutex>
#include <new>

namespace weft::rdmacm {

template <class Object>
class PerProcess {
 public:
  static Object* if_made() { return current_.load(std::memory_order_acquire); }

  static Object& get() {
    if (Object* object = if_made()) return *object;
    [[maybe_unused]] static const int handler = pthread_atfork(nullptr, nullptr, forget_parents);
    const std::lock_guard lock(making_);
    if (current_ == nullptr) current_ = new Object;
    return *current_;
  }

 private:
  static void forget_parents() {
    if (Object* inherited = current_.exchange(nullptr)) parents_ = inherited;
    new (&making_) std::mutex;
  }

  static inline std::atomic<Object*> current_{nullptr};
  static inline std::mutex making_;
  static inline Object* volatile parents_ = nullptr;  // Keeps leak checkers quiet.
};

}  // namespace weft::rdmacm
