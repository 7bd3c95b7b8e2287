// A socket's ways out: close, exit, and going back to TCP for whatever SDP cannot follow.
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "api/sdp/config/policy.h"
#include "api/sdp/socket/process.h"
#include "api/sdp/socket/socket.h"
#include "os/error.h"

namespace weft::sdp {
namespace {

using namespace std::chrono_literals;

constexpr os::Duration kFinWaitLimit = 60s;
// What was written before an abortive close gets this long to arrive, as it would have on TCP.
constexpr os::Duration kAbortLimit = 100ms;
// At exit, how long the peer may take nothing before the kernel gets the rest, or it is reset.
constexpr os::Duration kExitPatience = 50ms;
constexpr os::Duration kStallLimit = 60s;

// Out of the way of programs that expect a closed descriptor's number to be the next one used.
os::Fd keep_open(int fd) {
  constexpr int kHighDescriptor = 512;
  os::Fd kept(fcntl(fd, F_DUPFD_CLOEXEC, kHighDescriptor));
  if (!kept) kept = os::Fd(fcntl(fd, F_DUPFD_CLOEXEC, 0));
  if (kept) kept.close_on_fork();
  return kept;
}

}  // namespace

bool Socket::undelivered() const {
  return !queues_.outgoing.empty() || offering_ || (phase_ == Phase::kSettling && dropped_) ||
         (phase_ == Phase::kSdp && connection_->stream().handing_back());
}

void Socket::close_last(int closing) {
  const auto alive = shared();
  const bool watched = watched_ >= 0;
  unwatch_kernel_socket();
  for (Observer* observer : std::exchange(observers_, {})) observer->on_leave(-1);
  if (phase_ <= Phase::kUnused || !watched) {
    if (!has_other_holders()) decline();
    closed_ = true;
    return become_plain();
  }
  remember_length();
  self_ = alive;
  kept_ = keep_open(closing);
  if (!kept_ && undelivered()) {
    // With no descriptor to spare, the program's own close() sends the reset.
    closed_ = true;
    return become_plain();
  }
  if (kept_) watch_kernel_socket();
  Reactor::get().poll_completions();
  closed_ = true;
  if (phase_ == Phase::kPlain) return;

  socklen_t size = sizeof linger_;
  if (!reset_if_killed_) getsockopt(closing, SOL_SOCKET, SO_LINGER, &linger_, &size);
  if (has_other_holders()) {
    kernel_tells_end_ = stand_in_.has_value();
    return stand_in_ ? update() : start_release(Fallback::kFork);
  }
  aborting_ = !queues_.incoming.empty() || (linger_.l_onoff != 0 && linger_.l_linger == 0);
  if (phase_ == Phase::kSdp) {
    stream().sink().expect_loans(false);
    if (aborting_) schedule(phase_ends_, kAbortLimit);
  }
  write_shut_ |= !aborting_ && (phase_ == Phase::kSdp || undelivered());
  if (phase_ == Phase::kOffering && aborting_) give_up(Fallback::kEndedEarly);
  update();
}

void Socket::linger_after_close(Guard& guard) {
  if (!closed_ || linger_.l_onoff == 0 || linger_.l_linger <= 0 || releasing_) return;
  const os::Time limit = os::now() + std::chrono::seconds(linger_.l_linger);
  linger_ = {};  // The kernel's own close, when it comes, must not keep our thread waiting.
  wait_until(guard,
             [&] { return phase_ == Phase::kPlain || !undelivered() || os::now() >= limit; });
}

void Socket::advance_closing() {
  if (releasing_ || phase_ > Phase::kSdp) return;
  if (phase_ < Phase::kSdp) {
    if (undelivered()) return;
    if (record().received.tcp + record().sent.tcp > 0) fallback_ = Fallback::kEndedEarly;
    return become_plain();
  }
  Stream& sdp = stream();
  if (sdp.handing_back()) return;
  if (!queues_.incoming.empty() && !aborting_) {
    aborting_ = true;
    schedule(phase_ends_, kAbortLimit);
  }
  if (undelivered()) return;
  if (aborting_) {
    abort_stream();
    return become_plain();
  }
  if (phase_ends_ == os::kNever) schedule(phase_ends_, kFinWaitLimit);
  // The kernel leaves TIME_WAIT to whoever closes first, and programs count on which side that is.
  const bool may_close = sdp.finished() && (sdp.finished_first() || kernel_ended_);
  if (kept_ && (may_close || kernel_tells_end_) && sdp.channel().idle()) {
    unwatch_kernel_socket();
    if (std::exchange(reset_if_killed_, false)) set_linger({});
    kept_.reset();
  }
}

void Socket::start_release(Fallback reason) {
  if (!std::exchange(releasing_, true) && fallback_ == Fallback::kNone) fallback_ = reason;
  update();
}

void Socket::release(Guard& guard, Fallback reason) {
  const auto alive = shared();
  if (phase_ == Phase::kListening) {
    // Its new user will accept connections without us.
    if (reason != Fallback::kUnsupported || Process::is_borrowed()) return;
    fallback_ = reason;
    record_.reset();
    set_attention(Attention::kFollowed);
    return door_.reset();
  }
  if (phase_ == Phase::kFresh && in_partition()) {
    if (reason == Fallback::kUnsupported) fallback_ = reason;
    return;
  }
  if (stand_in_) return is_managed() ? reset_for_want_of_tcp(reason) : void();
  if (Process::is_borrowed()) {
    if (!is_managed()) return;
    uint64_t nobody = Share::kNobody;
    if (phase_ == Phase::kUnused && share_ &&
        !share_->owner.compare_exchange_strong(nobody, Share::kKernel)) {
      std::shared_ptr<Share>(share_)->recall(guard);
    }
    wanted_ = true;  // The parent's own thread does the rest, or else its next use of the socket.
    return Process::ask(guard, Process::token_if_any(), [&] { return phase_ == Phase::kPlain; });
  }
  if (phase_ == Phase::kFresh) {
    fallback_ = reason;
    return become_plain();
  }
  if (phase_ == Phase::kUnused) {
    uint64_t nobody = Share::kNobody;
    if (share_ && !share_->owner.compare_exchange_strong(nobody, Share::kKernel)) {
      std::shared_ptr<Share>(share_)->recall(guard);
    } else {
      decline();
    }
    fallback_ = reason;
    return become_plain();
  }
  catch_up();
  start_release(reason);
  wait_until(guard, [&] { return phase_ == Phase::kPlain; });
}

void Socket::release_if_wanted() {
  if (phase_ == Phase::kUnused && wanted_) {
    if (share_) share_->owner = Share::kKernel;
    decline();
    fallback_ = Fallback::kExec;
    return become_plain();
  }
  if (phase_ <= Phase::kUnused || phase_ == Phase::kPlain) return;
  if (wanted_ || (share_ && share_->wanted))
    start_release(wanted_ ? Fallback::kExec : Fallback::kFork);
}

void Socket::wait_until(Guard& guard, const std::function<bool()>& done, os::Time since) {
  Wait wait(guard, os::kNever);
  uint64_t delivered = queues_.outgoing.head();
  os::Time progressed = since;
  while (!done()) {
    wait.set_deadline(os::now() + 1ms);
    wait.for_socket_undisturbed(*this);
    if (std::exchange(delivered, queues_.outgoing.head()) != queues_.outgoing.head()) {
      progressed = os::now();
      wait.restart();
    } else if (os::now() - progressed > kStallLimit) {
      reset(os::format("the peer has not read the last {} bytes", queues_.outgoing.size()));
      become_plain();
    } else if (os::now() - progressed > kExitPatience && !releasing_ && !stand_in_) {
      start_release(Fallback::kExit);
    }
  }
}

// The peer has gone, so it cannot take back what is unread. A local socket can hold that instead.
bool Socket::replace_with_leftovers() {
  std::array<int, 2> ends{};
  if (reads_from_kernel_first() || kernel_failed_ || !kernel_ended_ ||
      socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return false;
  }
  const os::Fd reader(ends[0]);
  const os::Fd writer(ends[1]);
  ByteQueue& queue = queues_.incoming;
  std::vector<uint8_t> bytes(queue.size());
  queue.copy(queue.head(), bytes);
  const int room = static_cast<int>(bytes.size());
  setsockopt(writer.get(), SOL_SOCKET, SO_SNDBUF, &room, sizeof room);
  if (wanted_ || ::send(writer.get(), bytes.data(), bytes.size(), MSG_DONTWAIT) != room)
    return false;
  fcntl(reader.get(), F_SETFL, fcntl(fd(), F_GETFL));
  unwatch_kernel_socket();
  for (const int target : fds()) {
    dup3(reader.get(), target, (fcntl(target, F_GETFD) & FD_CLOEXEC) != 0 ? O_CLOEXEC : 0);
  }
  return true;
}

void Socket::disconnect() {
  if (!is_managed()) return;
  reset("");
  become_plain();
}

void Socket::share_all() {
  std::vector<std::shared_ptr<Socket>> sockets = all();
  std::erase_if(sockets,
                [](const auto& socket) { return !socket->is_managed() || socket->closed_; });
  size_t unshared =
      std::count_if(sockets.begin(), sockets.end(), [](auto& it) { return !it->share_; });
  std::shared_ptr<Share[]> shares;
  try {
    if (unshared > 0) shares = Share::allocate(unshared);
  } catch (const os::Error&) {  // after_fork() sees to those that have none.
  }
  for (const auto& socket : sockets) {
    if (!socket->share_ && shares) {
      socket->share_ = {shares, &shares[static_cast<ptrdiff_t>(--unshared)]};
      socket->share_->holders = 1;
      if (socket->phase_ != Phase::kUnused) socket->share_->owner = Process::token_if_any();
    }
    if (socket->share_) ++socket->share_->holders;
  }
}

void Socket::after_fork() {
  // These two are the parent's. NOLINTBEGIN(bugprone-unused-return-value)
  connection_.release();
  record_.release();
  // NOLINTEND(bugprone-unused-return-value)
  transition_ends_ = phase_ends_ = hold_ends_ = quiet_check_ = os::kNever;
  watched_ = -1;
  reset_if_killed_ = expected_at_door_ = aborting_ = releasing_ = false;
  fallback_ = phase_ == Phase::kListening ? fallback_ : Fallback::kNone;
  queues_.outgoing.clear();
  queues_.incoming.clear();
  if (phase_ == Phase::kListening && door_) set_attention(Attention::kActive);
  if (!is_managed()) return;
  enter(Phase::kUnused);
  if (closed_) share_.reset();
  if (!share_) become_plain();
}

// The descriptor closes if exec() succeeds, and must go on working if it fails.
void Socket::before_exec(Guard& guard) {
  if (phase_ > Phase::kUnused && !closed_ && !stand_in_) return release(guard, Fallback::kExec);
  before_exit(guard, os::now());
}

void Socket::before_exit(Guard& guard, os::Time exit_began) {
  if (phase_ == Phase::kUnused && share_ && !std::exchange(left_share_, true)) --share_->holders;
  if (phase_ <= Phase::kUnused || phase_ == Phase::kPlain) return;
  if (has_other_holders() && !stand_in_) return release(guard, Fallback::kFork);
  catch_up();
  wait_until(
      guard, [&] { return phase_ == Phase::kPlain || !undelivered(); }, exit_began);
  if (phase_ == Phase::kPlain) return;
  if (std::exchange(reset_if_killed_, false)) set_linger(linger_);
  if (aborting_ || !queues_.incoming.empty()) set_linger({1, 0});
}

}  // namespace weft::sdp
