// Who does a lane's RDMA work, and when. Everything completes while the program calls nothing,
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
#include "os/life_sign.h"
#include "runtime/alarm.h"
#include "runtime/crowding.h"
#include "runtime/lane_lock.h"
#include "transport/shm/doorbell.h"

namespace weft::runtime {

class Progress {
 public:
  using Lock = std::unique_lock<LaneLock>;

  Progress(engine::Lane& lane, Work& work, std::unique_ptr<Alarm> alarm, shm::Bell& bell)
      : lock_(lane, work), lane_(lane), work_(work), alarm_(std::move(alarm)), bell_(bell) {}
  // The thread holds `life`, unless that is null.
  void start_thread(os::LifeSign* life, const os::Placement& placement = {});

  LaneLock& lock() { return lock_; }

  // ---- Called under the lock.

  // Catches up with what peers have sent, as an adapter would have by now.
  void catch_up();
  // Takes up what was put off, at the pace of one poll, so that the program can keep ahead.
  void resume();
  // A CQ has been armed, so the program may be about to sleep.
  void on_arm(engine::CompletionChannel* channel);
  // Has the progress thread wake up in time for the Work's next deadline. Callers that poll see to
  // deadlines themselves, and the thread is ticking in case they stop.
  void honour_deadlines() {
    if (!callers_poll_.load(std::memory_order_relaxed)) wake_thread_by(work_.next_deadline(lane_));
  }

  // A caller has found its CQ empty. Returns whether there was work.
  bool poll();

  // Takes an event as a blocking read() would, or sets errno: to ERESTART if the channel has left
  // this lane. `channel` is null for async events.
  std::optional<engine::Event> wait(Lock& lock, engine::EventQueue& queue,
                                    engine::CompletionChannel* channel);

  // ---- Called without the lock.

  // A caller's poll has come to nothing. Returns whether it gave up the processor.
  bool back_off();

 private:
  class Sleep;

  transport::Activity pump();
  void announce();
  void note_caller(unsigned weight);

  void wake_thread();
  void wake_thread_by(os::Time deadline);
  bool spin_once(unsigned count);
  void nap();

  std::optional<engine::Event> spin_for_event(Lock& lock, engine::EventQueue::Waiter& waiter);

  [[noreturn]] void run_thread();
  bool callers_still_poll();
  bool serve(Lock& lock);

  LaneLock lock_;
  engine::Lane& lane_;
  Work& work_;
  std::unique_ptr<Alarm> alarm_;
  shm::Bell& bell_;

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
