// Who does a process's RDMA work, and when. Everything completes while the program calls nothing,
// and an idle program uses no CPU.
//
//   a thread that polls a CQ       does the work itself; the progress thread only checks, once a
//                                  tick, that the polling goes on
//   a thread that waits for an     is woken by peers directly, and does the work
//   event
//   otherwise the progress thread  is woken by peers, and spins while one-sided requests stream in
#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "engine/queues/completion_queue.h"
#include "os/event_fd.h"
#include "os/life_sign.h"
#include "os/mutex.h"
#include "os/poller.h"
#include "runtime/crowding.h"
#include "transport/activity.h"
#include "transport/shm/doorbell.h"

namespace weft::runtime {

// The transports, as one. All calls are made under the lock.
class Work {
 public:
  virtual ~Work() = default;
  // Does a bounded amount of whatever is waiting or due.
  virtual transport::Activity pump() noexcept = 0;
  virtual os::Time next_deadline() const = 0;
  // Whether pump() is being called all the time, so that nobody need be woken.
  virtual void set_watched(bool watched) noexcept = 0;
  // A descriptor that was added to the poller under `tag` is ready.
  virtual void on_readable(uint64_t tag) noexcept = 0;
};

class Progress {
 public:
  static constexpr uint64_t kWakeTag = 0;  // The poller's other tags are the Work's.

  Progress(Work& work, os::Poller& poller, shm::Bell& bell, const os::EventFd& wake);
  void start_thread(os::LifeSign& life);

  // Guards the engine and the transports.
  os::Mutex& lock() { return lock_; }

  // ---- Called under the lock.

  // Catches up with what peers have sent, as an adapter would have by now.
  void catch_up();
  // A CQ has been armed, so the program may be about to sleep.
  void on_arm(engine::CompletionChannel* channel);
  // Has the progress thread wake up in time for the Work's next deadline. Callers that poll see to
  // deadlines themselves, and the thread is ticking in case they stop.
  void honour_deadline(os::Time deadline) {
    if (callers_poll_.load(std::memory_order_relaxed)) return;
    if (deadline < thread_deadline_.load(std::memory_order_relaxed)) wake_thread();
  }

  // A caller has found its CQ empty. Returns whether there was work.
  bool poll();

  // ---- Called without the lock.

  // A caller's poll has come to nothing. Returns whether it gave up the processor.
  bool back_off();

  // Takes an event as a blocking read() would, or sets errno. `channel` is null for async events.
  std::optional<engine::Event> wait(engine::EventQueue& queue, engine::CompletionChannel* channel);

 private:
  using Lock = std::unique_lock<os::Mutex>;
  class Sleep;

  transport::Activity pump();
  void announce();
  void note_caller(unsigned weight);

  void wake_thread();
  bool spin_once(unsigned count);
  void nap();

  std::optional<engine::Event> spin_for_event(Lock& lock, engine::EventQueue::Waiter& waiter);

  [[noreturn]] void run_thread();
  bool callers_still_poll();
  bool serve(Lock& lock);

  Work& work_;
  os::Poller& poller_;
  shm::Bell& bell_;
  const os::EventFd& wake_;
  os::Mutex lock_;

  std::atomic<bool> callers_poll_{false};  // If so, the thread is ticking.
  bool thread_serves_ = false;
  bool caller_sleeps_ = false;
  bool watched_ = false;    // As last announced.
  bool owes_look_ = false;  // See shm::Attention::kWatched.
  bool waits_are_short_ = true;
  unsigned caller_activity_ = 0;
  std::atomic<uint64_t> polls_{0};
  uint64_t polls_at_last_tick_ = 0;
  std::atomic<unsigned> idle_polls_{0};
  Crowding crowding_;
  // When the thread will next take the lock, at latest.
  std::atomic<os::Time> thread_deadline_{os::kNever};
};

}  // namespace weft::runtime
