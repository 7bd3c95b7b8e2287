// How a process learns that a peer has put something in a ring.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include "os/cache_line.h"
#include "os/event_fd.h"
#include "os/futex.h"

namespace weft::shm {

// Who will see a new record.
enum class Attention : uint32_t {
  kThreadSleeps,  // The progress thread, once its eventfd or `thread_word` is rung.
  kCallerSleeps,  // A thread of the program's that waits for an event, once `word` is woken.
  // Somebody is polling, so producers do nothing at all, not even a fence. One of their records
  // may thus be on its way as this state ends: the owner must look once more, a little later.
  kWatched,
};

// A lane's, in its owner's shared memory.
struct alignas(2 * os::kCacheLine) Bell {
  // Before it sleeps, the owner announces that, and then looks in its rings.
  void announce(Attention attention) {
    const uint32_t epoch = state.load(std::memory_order_relaxed) / kAttentions + 1;
    state.store(epoch * kAttentions + static_cast<uint32_t>(attention));
    std::atomic_thread_fence(std::memory_order_seq_cst);
  }

  static Attention attention_in(uint32_t state) { return Attention{state % kAttentions}; }

  static constexpr uint32_t kAttentions = 4;
  std::atomic<uint32_t> state;  // A count of announcements, and the latest Attention.
  os::FutexWord word;
  os::FutexWord thread_word;
};

// A producer's side of a bell. It wakes the owner at most once for each announcement.
class Doorbell {
 public:
  // Only the first lane has an eventfd.
  Doorbell(Bell& bell, std::optional<os::EventFd> wake) : bell_(bell), wake_(std::move(wake)) {}

  void ring() {
    if (Bell::attention_in(bell_.state.load(std::memory_order_relaxed)) != Attention::kWatched) {
      wake_owner();
    }
  }

 private:
  void wake_owner();

  Bell& bell_;
  std::optional<os::EventFd> wake_;
  uint32_t answered_state_ = UINT32_MAX;
};

}  // namespace weft::shm
