// The one lock, which covers every socket of the process.
#pragma once

#include <array>
#include <csignal>

#include "os/event_fd.h"
#include "os/futex.h"

namespace weft::sdp {

// While a thread holds it, the thread cannot be cancelled, and its calls go straight to the C
// library. That goes for the verbs libraries' calls too.
class Guard {
 public:
  Guard() { lock(); }
  Guard(const Guard&) = delete;
  Guard& operator=(const Guard&) = delete;
  ~Guard();

  static bool held() { return held_; }

  // Holds signals back until the lock is gone for good, or until unblock_signals().
  void block_signals();
  // Call it only with the lock let go.
  void unblock_signals();
  // The thread's own signal mask, while signals are held back.
  const sigset_t* program_mask() const { return blocking_ ? &program_mask_ : nullptr; }

  // For spinning: lets any thread that wants the lock have it.
  void pause();

  // Wakes a thread only once the lock is free, since the lock is the first thing that it will want.
  // The eventfd or the word must last for ever.
  static void wake_later(const os::EventFd& bell) { postpone({&bell, nullptr}); }
  static void wake_later(const os::FutexWord& word) { postpone({nullptr, &word}); }

  // Lets go of the lock for a scope.
  class Released {
   public:
    explicit Released(Guard& guard) : guard_(guard) { guard_.unlock(); }
    Released(const Released&) = delete;
    Released& operator=(const Released&) = delete;
    ~Released() { guard_.lock(); }

   private:
    Guard& guard_;
  };

  // In a child of fork(), the threads that wanted the lock are gone.
  static void forget_contenders();

 private:
  struct Wake {
    const os::EventFd* bell;
    const os::FutexWord* word;

    void operator()() const { bell != nullptr ? bell->signal() : os::futex_wake_all(*word); }
  };

  static void postpone(Wake wake);
  static void unlock_and_wake();
  void lock();
  void unlock();

  [[gnu::tls_model("initial-exec")]] static inline thread_local constinit bool held_ = false;
  static inline constinit std::array<Wake, 8> wakes_{};
  static inline constinit size_t wake_count_ = 0;
  int cancel_state_ = 0;
  bool blocking_ = false;
  sigset_t program_mask_;
};

}  // namespace weft::sdp
