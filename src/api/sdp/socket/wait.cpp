#include "api/sdp/socket/wait.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>

#include "api/sdp/socket/next.h"
#include "api/sdp/socket/process.h"
#include "api/sdp/socket/socket.h"
#include "os/futex.h"

namespace weft::sdp {
namespace {

using namespace std::chrono_literals;

// A thread spins for longer than a sleeping peer takes to answer, as long as that has been paying.
constexpr os::Duration kLongSpin = 200us;
constexpr os::Duration kHandshakeSpin = 600us;
constexpr os::Duration kShortSpin = 10us;
constexpr os::Duration kWaitThatEndsLongSpins = 1ms;
// After this long the peer may well be waiting for this processor.
constexpr os::Duration kSpinBeforeYielding = 8us;
constexpr int kPollsPerStep = 32;
// Only sleeping lets signals in, so a long call sleeps now and then though its spins succeed.
constexpr os::Duration kSpinsBetweenSleeps = 20ms;
constexpr os::Duration kSignalsWaitAtMost = 100ms;
constexpr timespec kLongSleep{3600, 0};

[[gnu::tls_model("initial-exec")]] thread_local constinit bool long_spins_pay = true;

// Where other work wants the processor, yielding hands it a whole time slice, whereas a sleeper is
// woken at once. So a slow yield stops all yielding, for twice as long each time that it recurs.
class Crowding {
 public:
  bool lasts(os::Time now) const { return now < until_; }

  void note_yield(os::Time started, os::Time ended) {
    if (ended - started < kSlowYield) return;
    pause_ = started - until_ < pause_ ? std::min(2 * pause_, kLongestPause) : kShortestPause;
    until_ = ended + pause_;
  }

 private:
  static constexpr os::Duration kSlowYield = 700us;
  static constexpr os::Duration kShortestPause = 4ms;
  static constexpr os::Duration kLongestPause = 500ms;

  os::Time until_{};
  os::Duration pause_ = kShortestPause;
};

constinit Crowding crowding;

// A sleeping thread. It is not on that thread's stack, which a signal handler may jump out of.
class Sleeper final : public Observer {
 public:
  void on_change(uint32_t events) override {
    if (events == 0 || woken.exchange(1) != 0 || pid != Process::pid()) return;
    by_descriptor ? Guard::wake_later(*bell) : Guard::wake_later(woken);
  }
  void on_leave(int /*fd*/) override { on_change(POLLHUP); }

  const pid_t pid = Process::pid();
  os::FutexWord woken{0};
  bool by_descriptor = false;
  std::optional<os::EventFd> bell;
};

// Has `sockets` wake a Sleeper, for a scope.
class Watch {
 public:
  Watch(std::span<const std::shared_ptr<Socket>> sockets, bool by_descriptor) : sockets_(sockets) {
    std::erase_if(spares(), [](const auto& spare) { return spare->pid != Process::pid(); });
    if (spares().empty()) spares().push_back(std::make_unique<Sleeper>());
    if (by_descriptor && !spares().back()->bell)
      spares().back()->bell.emplace().fd().close_on_fork();
    sleeper_ = std::move(spares().back());
    spares().pop_back();
    sleeper_->woken = 0;
    sleeper_->by_descriptor = by_descriptor;
    for (const auto& socket : sockets_) socket->add_observer(*sleeper_);
  }
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch() {
    for (const auto& socket : sockets_) socket->remove_observer(*sleeper_);

    spares().push_back(std::move(sleeper_));
  }

  Sleeper* operator->() const { return sleeper_.get(); }

 private:
  static std::vector<std::unique_ptr<Sleeper>>& spares() {
    static auto& all = *new std::vector<std::unique_ptr<Sleeper>>;
    return all;
  }

  std::span<const std::shared_ptr<Socket>> sockets_;
  std::unique_ptr<Sleeper> sleeper_;
};

// With a timeout, any signal handler interrupts the kernel's wait, as it does a socket's.
bool sleep_like_recv(const os::FutexWord& word, const timespec* timeout) {
  if (timeout == nullptr) return os::futex_wait_like_read(word, 0);
  int type = 0;
  pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &type);
  const long result = syscall(SYS_futex, &word, FUTEX_WAIT, 0, timeout);
  pthread_setcanceltype(type, nullptr);
  return result == 0 || errno != EINTR;
}

}  // namespace

void catch_up() {
  Reactor* reactor = Reactor::if_running();
  if (reactor == nullptr) return;
  reactor->poll_completions();
  if (Socket::any_in_transition()) reactor->poll_descriptors();
}

bool Wait::spin() {
  Reactor* reactor = Reactor::if_running();
  const bool in_transition = Socket::any_in_transition();
  if (reactor == nullptr || (reactor->connections == 0 && !in_transition)) return false;
  const os::Time now = os::now();
  if (now >= deadline_) return false;
  if (started_ == os::Time()) started_ = now;
  if (spinning_since_ == os::Time()) spinning_since_ = now;
  if (now - spinning_since_ > kSpinsBetweenSleeps) return false;
  const os::Duration long_spin = in_transition ? kHandshakeSpin : kLongSpin;
  if (now - started_ > (long_spins_pay ? long_spin : kShortSpin)) return false;
  const bool yields = in_transition || now - started_ > kSpinBeforeYielding;
  if (yields && crowding.lasts(now)) return false;
  guard_.block_signals();

  ++reactor->spinners;
  if (yields) {
    {
      const Guard::Released released(guard_);
      sched_yield();
    }
    crowding.note_yield(now, os::now());
    if (in_transition) reactor->poll_descriptors();
    reactor->poll_completions();
  } else {
    for (int polls = 0; polls < kPollsPerStep && !reactor->poll_completions(); ++polls)
      guard_.pause();
  }
  --reactor->spinners;
  return true;
}

void Wait::restart() {
  undisturbed_since_ = {};
  if (started_ == os::Time()) return;
  long_spins_pay = os::now() - std::exchange(started_, {}) < kWaitThatEndsLongSpins;
}

const timespec* Wait::time_left() {
  if (deadline_ == os::kNever) return nullptr;
  left_ = os::to_timespec(std::max(deadline_ - os::now(), os::Duration::zero()));
  return &left_;
}

Wait::Signals Wait::pending_signals() const {
  const sigset_t* mask = guard_.program_mask();
  sigset_t pending;
  Signals most = Signals::kNone;
  if (mask == nullptr || sigpending(&pending) != 0 || sigisemptyset(&pending) != 0) return most;
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction action {};
    if (sigismember(&pending, number) != 1 || sigismember(mask, number) != 0 ||
        sigaction(number, nullptr, &action) != 0) {
      continue;
    }
    const bool handled = action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN;
    most = std::max(most, !handled                              ? Signals::kUnhandled
                          : (action.sa_flags & SA_RESTART) != 0 ? Signals::kRestarting
                                                                : Signals::kInterrupting);
  }
  return most;
}

Wait::Signals Wait::deliver_signals() {
  if (guard_.program_mask() == nullptr) return seen_;
  const Guard::Released released(guard_);
  seen_ = std::max(seen_, pending_signals());
  guard_.unblock_signals();
  return seen_;
}

Wait::Result Wait::for_socket(Socket& socket, bool moved_bytes) {
  if (spin()) return Result::kLookAgain;
  if (expired()) return Result::kTimedOut;
  spinning_since_ = {};
  const bool restarts = deadline_ == os::kNever && !moved_bytes;
  const timespec* timeout = deadline_ == os::kNever && !restarts ? &kLongSleep : time_left();
  const std::shared_ptr<Socket> shared = socket.shared();
  const Watch watch({&shared, 1}, false);
  const Reactor::Sleep sleep;
  if (watch->woken != 0) return Result::kLookAgain;
  const Guard::Released released(guard_);
  if (pending_signals() >= (restarts ? Signals::kInterrupting : Signals::kRestarting))
    return Result::kInterrupted;
  guard_.unblock_signals();
  return sleep_like_recv(watch->woken, timeout) ? Result::kLookAgain : Result::kInterrupted;
}

Wait::Result Wait::for_socket_undisturbed(Socket& socket) {
  guard_.block_signals();
  if (spin()) return Result::kLookAgain;
  if (expired()) return Result::kTimedOut;
  const std::shared_ptr<Socket> shared = socket.shared();
  const Watch watch({&shared, 1}, false);
  const Reactor::Sleep sleep;
  const Guard::Released released(guard_);
  const os::Time now = os::now();
  spinning_since_ = {};
  if (undisturbed_since_ == os::Time()) undisturbed_since_ = now;
  os::futex_wait_for(watch->woken, 0, std::min(deadline_ - now, kSignalsWaitAtMost));
  seen_ = std::max(seen_, pending_signals());
  if (now - undisturbed_since_ >= kSignalsWaitAtMost) guard_.unblock_signals();
  return Result::kLookAgain;
}

int Wait::sleep_in_poll(std::span<pollfd> fds, std::span<const std::shared_ptr<Socket>> sockets,
                        const sigset_t* mask) {
  int result = 0;
  int error = 0;
  {
    const Watch watch(sockets, true);
    fds.back() = {watch->bell->get(), POLLIN};
    const Reactor::Sleep sleep;
    const Guard::Released released(guard_);
    result = WEFT_NEXT(ppoll)(fds.data(), fds.size(), time_left(), mask_for_sleep(mask));
    error = errno;
    if (fds.back().revents != 0) watch->bell->clear();
  }
  return result < 0 ? -error : result;
}

}  // namespace weft::sdp
