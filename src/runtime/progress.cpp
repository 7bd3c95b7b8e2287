#include "runtime/progress.h"

#include <algorithm>
#include <cerrno>

#include "os/thread.h"

namespace weft::runtime {
namespace {

using std::chrono::microseconds;

// When a program stops polling, what arrives next waits for at most two of these.
constexpr microseconds kTick{1000};
// About what it costs to sleep and be woken, a few times over.
constexpr microseconds kEventSpin{25};
constexpr microseconds kServeSpin{60};

// Peers stop ringing the bell after this many polls in a row. A wait counts as several.
constexpr unsigned kPollsToTrust = 64;
constexpr unsigned kPollsPerWait = 16;
// A program that has not waited in ibv_get_cq_event for this many arms has a poll loop of its own.
constexpr unsigned kArmsPerDirectWait = 4;

constexpr unsigned kSpinsBeforeYield = 256;
constexpr unsigned kSpinsPerYield = 32;
// The program may be waiting for something that rings no bell.
constexpr microseconds kLongestNap{200};

// Releases a lock for a scope, and takes it back even if the thread is cancelled.
template <class Lock>
class Unlocked {
 public:
  explicit Unlocked(Lock& lock) : lock_(lock) { lock_.unlock(); }
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked() { lock_.lock(); }

 private:
  Lock& lock_;
};

}  // namespace

void Progress::start_thread(os::LifeSign* life, const os::Placement& placement) {
  std::thread thread = os::start_background_thread("weft-progress", [this, life] {
    if (life != nullptr) life->hold();
    run_thread();
  });
  placement.apply_to(thread);
  thread.detach();
}

transport::Activity Progress::pump() {
  const transport::Activity activity = work_.pump(lane_);
  if (activity.worked) honour_deadlines();
  return activity;
}

void Progress::wake_thread() {
  thread_deadline_ = os::Time{};
  alarm_->ring();
}

void Progress::wake_thread_by(os::Time deadline) {
  if (deadline < thread_deadline_.load(std::memory_order_relaxed)) wake_thread();
}

void Progress::announce() {
  const bool watched = callers_poll_ || thread_serves_;
  owes_look_ |= std::exchange(watched_, watched) && !watched;
  work_.set_watched(watched);
  using shm::Attention;
  bell_.announce(watched ? Attention::kWatched
                         : (caller_sleeps_ ? Attention::kCallerSleeps : Attention::kThreadSleeps));
}

// ---- Callers that poll.

void Progress::catch_up() {
  // Bounded, since a peer may never stop. It is enough to empty a ring.
  constexpr unsigned kRounds = 16;
  for (unsigned round = 0; round < kRounds; ++round) {
    if (!pump().worked) return;
  }
  if (!watched_) wake_thread();
}

void Progress::resume() {
  if (pump().worked && !watched_) wake_thread();
}

bool Progress::poll() {
  note_caller(1);
  const bool worked = pump().worked;
  if (worked) idle_polls_.store(0, std::memory_order_relaxed);
  return worked;
}

void Progress::note_caller(unsigned weight) {
  polls_.store(polls_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  if (callers_poll_.load(std::memory_order_relaxed)) return;
  caller_activity_ = std::min(caller_activity_ + weight, kPollsToTrust);
  if (caller_activity_ < kPollsToTrust) return;
  wake_thread_by(os::now() + kTick);
  callers_poll_ = true;
  announce();
}

bool Progress::back_off() {
  const unsigned idle = idle_polls_.load(std::memory_order_relaxed) + 1;
  idle_polls_.store(idle, std::memory_order_relaxed);
  if (idle < kSpinsBeforeYield) return false;
  if (!spin_once(idle)) nap();
  return idle % kSpinsPerYield == 0;
}

// Returns false if it is time to give up the core, and yielding is not the way.
bool Progress::spin_once(unsigned count) {
  if (count % kSpinsPerYield == 0) return crowding_.try_yield();
  os::cpu_relax();
  return true;
}

void Progress::on_arm(engine::CompletionChannel* channel) {
  if (channel == nullptr || ++channel->arms_since_direct_wait <= kArmsPerDirectWait) return;
  caller_activity_ = 0;
  if (!callers_poll_.exchange(false)) return;
  announce();
  catch_up();
}

// ---- Callers that wait.

// One sleep of a waiter. The first thread to wait for a completion event sleeps on the bell.
class Progress::Sleep {
 public:
  // `sleeps_on` shows the word meanwhile.
  Sleep(Progress& progress, os::FutexWord*& sleeps_on, bool may_lead)
      : progress_(progress), sleeps_on_(sleeps_on), leads_(may_lead && !progress.caller_sleeps_) {
    sleeps_on = leads_ ? &progress.bell_.word : &own_word_;
    seen_ = *sleeps_on;
    if (!leads_) return;
    progress.caller_sleeps_ = true;
    progress.callers_poll_ = false;
    progress.announce();
  }
  Sleep(const Sleep&) = delete;
  Sleep& operator=(const Sleep&) = delete;

  ~Sleep() {
    sleeps_on_ = nullptr;
    if (!leads_) return;
    progress_.caller_sleeps_ = false;
    progress_.note_caller(kPollsPerWait);
    if (progress_.callers_poll_) return;
    // A peer may have rung for us in vain.
    progress_.announce();
    progress_.catch_up();
  }

  // False if a signal interrupted it.
  bool until_woken(Lock& lock) {
    const os::FutexWord& word = *sleeps_on_;
    const Unlocked unlocked(lock);
    return os::futex_wait_like_read(word, seen_);
  }

  void at_most(os::Duration limit, Lock& lock) {
    const os::FutexWord& word = *sleeps_on_;
    const Unlocked unlocked(lock);
    os::futex_wait_for(word, seen_, limit);
  }

 private:
  Progress& progress_;
  os::FutexWord*& sleeps_on_;
  bool leads_;
  os::FutexWord own_word_{0};
  uint32_t seen_;
};

// A poller's short sleep, until a peer rings.
void Progress::nap() {
  Lock lock(lock_);
  os::FutexWord* word = nullptr;
  Sleep sleep(*this, word, /*may_lead=*/true);
  if (!pump().worked) {
    sleep.at_most(kLongestNap, lock);
    if (!pump().worked) return;
  }
  idle_polls_.store(0, std::memory_order_relaxed);
}

std::optional<engine::Event> Progress::wait(Lock& lock, engine::EventQueue& queue,
                                            engine::CompletionChannel* channel) {
  if (!queue.empty()) return queue.take();
  if (queue.nonblocking() && !queue.ended()) {
    std::optional<engine::Event> event = queue.take_after([this] { pump(); });
    if (!event) errno = EAGAIN;
    return event;
  }

  const bool may_lead = channel != nullptr;
  if (may_lead) channel->arms_since_direct_wait = 0;
  engine::EventQueue::Waiter waiter(queue);
  bool interrupted = false;
  while (waiter.queue() != nullptr && !queue.ended() && !interrupted) {
    if (may_lead && waits_are_short_) {
      if (auto event = spin_for_event(lock, waiter)) return event;
      if (waiter.queue() == nullptr || queue.ended()) break;
    }
    const os::Time start = os::now();
    Sleep sleep(*this, waiter.sleeps_on, may_lead);
    bool worked = false;
    if (auto event = queue.take_after([&] { worked = pump().worked; })) return event;
    if (!worked) interrupted = !sleep.until_woken(lock);
    if (may_lead) waits_are_short_ = os::now() - start < 2 * kEventSpin;
    if (waiter.queue() == nullptr) break;
    if (auto event = queue.take_after([this] { pump(); })) return event;
  }
  errno = interrupted ? EINTR
                      : (waiter.queue() != nullptr ? EIO : (waiter.dismissed() ? ERESTART : EBADF));
  return std::nullopt;
}

std::optional<engine::Event> Progress::spin_for_event(Lock& lock,
                                                      engine::EventQueue::Waiter& waiter) {
  const os::Time end = os::now() + kEventSpin;
  note_caller(kPollsPerWait);
  for (unsigned spins = 1; waiter.queue() != nullptr; ++spins) {
    if (auto event = waiter.queue()->take_after([this] { pump(); })) return event;
    if (os::now() >= end) break;
    const Unlocked unlocked(lock);
    if (!spin_once(spins)) break;
  }
  return std::nullopt;
}

// ---- The progress thread.

bool Progress::callers_still_poll() {
  const uint64_t polls = polls_.load(std::memory_order_relaxed);
  return std::exchange(polls_at_last_tick_, polls) != polls && callers_poll_;
}

void Progress::run_thread() {
  os::Time deadline = os::kNever;
  os::Time next_tick{};
  for (;;) {
    const std::span<const epoll_event> ready = alarm_->wait(deadline);
    const os::Time now = os::now();
    const bool ticked = now >= next_tick;
    const bool polling_goes_on = !ticked || callers_still_poll();
    if (ticked) next_tick = now + kTick;
    if (ticked && polling_goes_on && ready.empty()) {  // They see to deadlines too.
      thread_deadline_ = deadline = next_tick;
      continue;
    }

    Lock lock(lock_);
    thread_deadline_ = os::Time{};
    for (const epoll_event& event : ready) {
      if (event.data.u64 != Alarm::kTag) work_.on_readable(event.data.u64);
    }
    if (!polling_goes_on) {
      callers_poll_ = false;
      caller_activity_ = 0;
    }
    const bool more_to_do = serve(lock);
    deadline = more_to_do ? os::Time{} : work_.next_deadline(lane_);
    if (callers_poll_) deadline = next_tick;
    if (!more_to_do && std::exchange(owes_look_, false))
      deadline = std::min(deadline, os::now() + kTick);
    thread_deadline_ = deadline;
  }
}

// Works until there is nothing to do, or for a tick; in which case it returns true.
bool Progress::serve(Lock& lock) {
  const os::Time start = os::now();
  os::Time spin_until{};
  for (unsigned idle_spins = 0;;) {
    const transport::Activity activity = pump();
    const os::Time now = os::now();
    if (activity.worth_spinning) spin_until = now + kServeSpin;
    const bool spins = now < spin_until && !callers_poll_;

    if (callers_poll_ || (!activity.worked && !spins)) {
      thread_serves_ = false;
      announce();
      return !callers_poll_ && pump().worked;
    }
    if (spins && !std::exchange(thread_serves_, true)) announce();
    if (now - start > kTick) return true;

    idle_spins = activity.worked ? 0 : idle_spins + 1;
    lock.unlock();
    if (idle_spins != 0 && !spin_once(idle_spins)) spin_until = {};
    lock_.mutex().give_way();
    lock.lock();
  }
}

}  // namespace weft::runtime
