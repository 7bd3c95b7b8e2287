// What moves a socket from phase to phase.
#include "api/sdp/socket/socket.h"

#include <sys/epoll.h>
#include <sys/ioctl.h>

#include <unordered_set>

#include "api/sdp/config/policy.h"
#include "api/sdp/socket/process.h"
#include "os/error.h"
#include "os/log.h"

namespace weft::sdp {
namespace {

using namespace std::chrono_literals;

// For the peer's FIN or reset to follow the end of SDP.
constexpr os::Duration kSettleLimit = 2s;
constexpr os::Duration kHandBackLimit = 30s;
constexpr os::Duration kQuietAfter = 4ms;
constexpr os::Duration kIdleAfter = 1s;
// For a Hello to follow a client's first bytes on TCP, or the server's own.
constexpr os::Duration kHelloAfterRequest = 250ms;
constexpr os::Duration kHelloAfterGreeting = 2s;

std::unordered_set<Socket*>& every_socket() {
  static auto& all = *new std::unordered_set<Socket*>;
  return all;
}

}  // namespace

Socket::Socket() : Description(kKind), queues_(Reactor::pool()) {
  if (Process::pid() == 0) Process::watch_forks();
  every_socket().insert(this);
}

Socket::~Socket() {
  connection_.reset();
  enter(Phase::kPlain);
  every_socket().erase(this);
}

std::vector<std::shared_ptr<Socket>> Socket::all() {
  std::vector<std::shared_ptr<Socket>> sockets;
  for (Socket* socket : every_socket()) sockets.push_back(socket->shared());
  return sockets;
}

SocketRecord& Socket::record() {
  if (!record_) {
    record_ = Process::publisher().add();
    *record_ = identity_;
  }
  return *record_;
}

void Socket::enter(Phase phase, os::Duration limit) {
  set_in_transition(phase > Phase::kUnused && phase != Phase::kSdp && phase != Phase::kPlain);
  // A client outside weft may say nothing for ever, which must not slow the process's other
  // sockets.
  const bool open_ended = phase == Phase::kOffering && identity_.role == Role::kServer;
  schedule(transition_ends_, open_ended ? kIdleAfter : os::Duration());
  phase_ = phase;
  schedule(phase_ends_, limit);
  identity_.state = phase == Phase::kListening ? Shown::kListening
                    : phase == Phase::kUnused  ? Shown::kUnused
                    : phase < Phase::kSdp      ? Shown::kMoving
                    : phase == Phase::kSdp     ? Shown::kSdp
                                               : Shown::kClosing;
  if (record_) record_->state = identity_.state;
}

void Socket::set_in_transition(bool value) {
  if (std::exchange(counted_in_transition_, value) != value) in_transition_ += value ? 1 : -1;
}

// With no delay, it only cancels.
void Socket::schedule(os::Time& slot, os::Duration delay) {
  if (slot != os::kNever) Reactor::get().cancel_call(std::exchange(slot, os::kNever), *this);
  if (delay != os::Duration::zero()) Reactor::get().call_at(slot = os::now() + delay, *this);
}

void Socket::watch_kernel_socket() {
  const uint32_t events =
      EPOLLIN | EPOLLPRI | EPOLLRDHUP | EPOLLET | (watches_room_ ? EPOLLOUT : 0U);
  Reactor::get().watch(fd(), *this, events, watched_ == fd());
  watched_ = fd();
}

// Only on demand: asking at once would wake the reactor's thread for every new socket.
void Socket::watch_for_room() {
  if (!std::exchange(watches_room_, true)) watch_kernel_socket();
}

void Socket::unwatch_kernel_socket() {
  if (watched_ >= 0) Reactor::get().unwatch(std::exchange(watched_, -1));
}

void Socket::on_close(int closing, bool still_open) {
  if (fds().empty()) return close_last(still_open ? closing : -1);
  if (closing != watched_) return;
  unwatch_kernel_socket();
  watch_kernel_socket();
}

void Socket::on_fd(int /*fd*/, uint32_t events) {
  const auto alive = shared();
  kernel_ended_ |= (events & EPOLLRDHUP) != 0;
  kernel_failed_ |=
      (events & EPOLLERR) != 0 || ((events & EPOLLHUP) != 0 && phase_ < Phase::kDraining);
  if (phase_ != Phase::kSdp || reads_from_kernel_first()) {
    notify((events & EPOLLIN) != 0 && phase_ != Phase::kConnecting ? events & ~EPOLLOUT : events);
  }
  if ((events & EPOLLIN) != 0 && expected_at_door_ &&
      phase_ends_ > os::now() + kHelloAfterRequest) {
    schedule(phase_ends_, kHelloAfterRequest);
  }
  int unread = 0;
  if ((events & EPOLLIN) != 0 && phase_ == Phase::kSdp && peer_took_over_at_ &&
      !stream().handing_back() && ioctl(fd(), FIONREAD, &unread) == 0 &&
      record().received.tcp + unread > *peer_took_over_at_) {
    reset("the peer wrote to it in a way that weft cannot see");
  }
  update();
}

void Socket::on_deadline() {
  const auto alive = shared();
  const os::Time now = os::now();
  const auto due = [&](os::Time& slot) { return slot <= now && (slot = os::kNever, true); };
  if (due(transition_ends_)) set_in_transition(false);
  if (due(hold_ends_)) {
    holding_ = family_ == Family::kSdp;
    has_held_ = true;
  }
  if (due(quiet_check_)) {
    if (std::exchange(wrote_lately_, false)) {
      schedule(quiet_check_, kQuietAfter);
    } else if (reset_if_killed_ && !undelivered()) {
      reset_if_killed_ = false;
      set_linger(linger_);
      if (phase_ == Phase::kSdp && stream().channel().has_large_buffers()) {
        schedule(quiet_check_, kIdleAfter);
      }
    } else if (!reset_if_killed_ && phase_ == Phase::kSdp) {
      stream().channel().give_up_large_buffers();
    }
  }
  if (due(phase_ends_)) {
    if (phase_ == Phase::kOffering) {
      give_up(identity_.role == Role::kServer ? Fallback::kNoHello : Fallback::kUnreachable);
    } else if (closed_ && phase_ == Phase::kSdp && (aborting_ || !undelivered())) {
      become_plain();
    } else {
      reset(phase_ == Phase::kSettling ? "its RDMA connection was lost"
                                       : "the peer does not answer");
    }
  }
  update();
}

void Socket::update() {
  const auto alive = shared();
  try {
    if (phase_ >= Phase::kConnecting && phase_ <= Phase::kAccepted) advance_handshake();
    if (phase_ == Phase::kSdp) advance_stream();
    if (closed_) advance_closing();
    if (phase_ == Phase::kSettling) advance_settling();
    if (phase_ == Phase::kDraining) advance_draining();
    if (phase_ == Phase::kPlain) return;
    protect_queued_bytes();
    notify_changes();
  } catch (const std::exception& error) {
    reset(error.what());
    become_plain();
  }
}

void Socket::advance_stream() {
  Stream& sdp = stream();
  peer_took_over_at_ = sdp.peer_took_over_at();
  peer_finished_ = sdp.peer_finished() && !sdp.handing_back();
  offer_taken_ = sdp.source().offer_progress();
  loan_filled_ = sdp.sink().loan_filled();
  if (connection_->state() == Connection::State::kBroken) return reset(connection_->trouble());
  // Once the peer has closed its kernel socket, it can neither read nor take anything back.
  const bool peer_gone =
      kernel_ended_ && (!peer_finished_ || !queues_.outgoing.empty() || releasing_);
  if (connection_->state() == Connection::State::kEnded || sdp.peer_aborted() || kernel_failed_ ||
      peer_gone || (sdp.handing_back() && fd() < 0)) {
    return end_stream();
  }
  if (!closed_ && read_shut_ && write_shut_ && queues_.incoming.tail() != announced_tail_) {
    queues_.incoming.truncate(std::max(announced_tail_, queues_.incoming.head()));
    abort_stream();
    return reset("");
  }
  if (releasing_) sdp.hand_back();
  if (write_shut_) sdp.finish();
  sdp.pump();
  offer_taken_ = sdp.source().offer_progress();
  loan_filled_ = sdp.sink().loan_filled();
  if (std::exchange(reported_mode_, sdp.source().mode()) != sdp.source().mode()) {
    os::log(os::LogLevel::kDebug, "sdp: {} sends in {} mode", to_string(identity_.local),
            name_of(reported_mode_));
  }
  if (sdp.handing_back() && phase_ends_ == os::kNever) schedule(phase_ends_, kHandBackLimit);
  const bool over = sdp.handing_back() ? sdp.handed_back() : sdp.finished() && sdp.peer_finished();
  // The side that closed first disconnects.
  if (over && sdp.channel().idle() && (sdp.handing_back() || sdp.finished_first())) end_stream();
}

// The peer's errors depend on whether a FIN came before the reset, as DisConn did.
void Socket::abort_stream() {
  if (stream().finished() && queues_.outgoing.empty()) ::shutdown(fd(), SHUT_WR);
  stream().abort();
}

void Socket::end_stream() {
  Stream& sdp = stream();
  const bool handed_back = sdp.handed_back();
  const bool lost = sdp.returning() && !handed_back;
  const bool closed_first = sdp.finished_first() && sdp.peer_finished() && sdp.channel().idle();
  peer_finished_ = sdp.peer_finished() && !handed_back;
  sent_unheard_ = !sdp.finished() && (sdp.peer_aborted() || !queues_.outgoing.empty());
  dropped_ = !queues_.outgoing.empty();
  if (handed_back) sdp.requeue_returned();
  connection_.reset();

  if (lost) return reset("the peer went away while it moved back to TCP");
  if (handed_back && fallback_ == Fallback::kNone) fallback_ = Fallback::kDeclined;
  if (!handed_back) fallback_ = Fallback::kNone;
  if (handed_back || closed_first) return enter(Phase::kDraining);
  queues_.outgoing.clear();
  enter(Phase::kSettling, kSettleLimit);
}

void Socket::advance_settling() {
  if (!kernel_ended_ && !kernel_failed_ && fd() >= 0) return;
  // The peer's socket is closed, so one byte draws the reset that ours would have drawn on TCP.
  if ((sent_unheard_ || !queues_.outgoing.empty()) && (kernel_readiness() & POLLHUP) == 0) {
    ::send(fd(), "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
  }
  queues_.outgoing.clear();
  enter(Phase::kDraining);
  notify(EPOLLIN | EPOLLOUT | EPOLLHUP);
}

void Socket::advance_draining() {
  flush_to_kernel();
  if (!queues_.outgoing.empty()) return;
  if (std::exchange(write_shut_, false)) ::shutdown(fd(), SHUT_WR);
  if (std::exchange(read_shut_, false)) ::shutdown(fd(), SHUT_RD);
  if (queues_.incoming.empty() || (closed_ && !releasing_)) return become_plain();
  if (!releasing_ || (!closed_ && !has_other_holders() && replace_with_leftovers())) {
    return releasing_ ? become_plain() : void();
  }
  // Whoever reads next must not take the end of the stream for all of it.
  reset(closed_ ? "" : os::format("{} unread bytes cannot follow it", queues_.incoming.size()));
  become_plain();
}

void Socket::flush_to_kernel() {
  ByteQueue& queue = queues_.outgoing;
  // A send would take the error that the program is to see.
  if (!queue.empty() && (fd() < 0 || (kernel_readiness() & (POLLERR | POLLHUP)) != 0))
    queue.clear();
  while (!queue.empty()) {
    const auto urgent = queue.urgent();
    const bool at_mark = urgent == queue.head();
    const Slice bytes =
        queue.slice(queue.head(), at_mark ? 1 : urgent.value_or(queue.tail()) - queue.head());
    const int more = bytes.size < queue.size() && !urgent ? MSG_MORE : 0;
    const ssize_t sent = ::send(fd(), bytes.data, bytes.size,
                                MSG_DONTWAIT | MSG_NOSIGNAL | more | (at_mark ? MSG_OOB : 0));
    if (sent < 0) return errno == EAGAIN ? watch_for_room() : queue.clear();
    queue.drop(sent);
    record().sent.tcp += sent;
    if (expected_at_door_ && phase_ends_ == os::kNever) schedule(phase_ends_, kHelloAfterGreeting);
  }
}

void Socket::become_plain() {
  if (phase_ == Phase::kPlain) return;
  const auto alive = shared();
  const bool was_connection = phase_ >= Phase::kUnused;
  const bool was_owner = phase_ > Phase::kUnused;
  if (expected_at_door_) door_->forget({identity_.peer, identity_.local.address});
  expected_at_door_ = false;
  connection_.reset();
  door_.reset();
  unwatch_kernel_socket();
  if (aborting_) {
    set_linger({1, 0});
  } else if (reset_if_killed_) {
    set_linger(linger_);
  }
  reset_if_killed_ = false;
  enter(Phase::kPlain);
  schedule(hold_ends_, {});
  schedule(quiet_check_, {});
  if (was_connection && fallback_ != Fallback::kNone) {
    record().fallback = fallback_;
    Process::publisher().count_fallback(record());
    if (would_report(Severity::kSummary)) {
      report(Severity::kSummary, os::format("{} with {} uses TCP: {}", to_string(identity_.local),
                                            to_string(identity_.peer), explain(fallback_)));
    }
  }
  record_.reset();
  kept_.reset();
  if (share_ && was_owner) share_->owner = Share::kKernel;
  if (share_ && closed_ && !left_share_) --share_->holders;
  share_.reset();
  const int plain = fd();
  for (Observer* observer : std::exchange(observers_, {})) observer->on_leave(plain);
  set_attention(stand_in_ ? Attention::kFollowed : Attention::kNone);  // Its names still differ.
  self_.reset();
}

void Socket::reset_in_kernel(const std::string& why) const {
  if (!why.empty()) {
    report(Severity::kError, os::format("{} with {} is reset: {}", to_string(identity_.local),
                                        to_string(identity_.peer), why));
  }
  const sockaddr nowhere{AF_UNSPEC};
  if (connect(fd(), &nowhere, sizeof nowhere) != 0) set_linger({1, 0});  // Then closing resets it.
  ::shutdown(fd(), SHUT_RDWR);  // Fails, but makes reads after the error return end of file.
}

// Both programs see ECONNRESET, after what has arrived already.
void Socket::reset(const std::string& why) {
  if (phase_ == Phase::kPlain) return;
  // The kernel is about to drop what comes before these.
  if (!queues_.incoming.empty() && reads_from_kernel_first()) queues_.incoming.clear();
  reset_in_kernel(why);
  decline();
  connection_.reset();
  queues_.outgoing.clear();
  peer_took_over_at_ = 0;
  fallback_ = Fallback::kNone;
  enter(Phase::kDraining);
  notify(EPOLLIN | EPOLLOUT | EPOLLHUP);
}

// If the process is killed while it holds written bytes, the kernel must send a reset, not a FIN.
void Socket::protect_queued_bytes() {
  if (!reset_if_killed_) {
    if (!undelivered()) return;
    socklen_t size = sizeof linger_;
    getsockopt(fd(), SOL_SOCKET, SO_LINGER, &linger_, &size);
    set_linger({1, 0});
    reset_if_killed_ = true;
    schedule(quiet_check_, kQuietAfter);
  } else if (quiet_check_ == os::kNever && !undelivered()) {
    schedule(quiet_check_, kQuietAfter);
  }
}

void Socket::set_linger(linger value) const {
  setsockopt(fd(), SOL_SOCKET, SO_LINGER, &value, sizeof value);
}

}  // namespace weft::sdp
