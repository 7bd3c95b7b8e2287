// The one lock, which covers every socket of the process.
#pragma once

#include <atomic>
#include <csignal>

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
  void lock();
  void unlock();

  [[gnu::tls_model("initial-exec")]] static inline thread_local constinit bool held_ = false;
  int cancel_state_ = 0;
  bool blocking_ = false;
  sigset_t program_mask_;
};

}  // namespace weft::sdp
