// What poll() would say of a socket, by the rules of the kernel's TCP.
#include <fcntl.h>
#include <linux/sockios.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "api/sdp/socket/socket.h"

namespace weft::sdp {
namespace {

constexpr size_t kSendCapacity = 1 << 20;
constexpr size_t kRoomThatCountsAsWritable = kSendCapacity / 3;
constexpr uint32_t kReadable = EPOLLIN | EPOLLRDNORM;
constexpr uint32_t kWritable = EPOLLOUT | EPOLLWRNORM;

template <class Value>
Value socket_option(int fd, int name) {
  Value value{};
  socklen_t size = sizeof value;
  getsockopt(fd, SOL_SOCKET, name, &value, &size);
  return value;
}

os::Duration timeout_option(int fd, int name) {
  const auto time = socket_option<timeval>(fd, name);
  constexpr time_t kAsGoodAsNone = 1'000'000'000;
  return std::chrono::seconds(std::min(time.tv_sec, kAsGoodAsNone)) +
         std::chrono::microseconds(time.tv_usec);
}

void raise_urgent_signal(int fd) {
  f_owner_ex owner{};
  if (fcntl(fd, F_GETOWN_EX, &owner) != 0 || owner.pid == 0) return;
  if (owner.type == F_OWNER_TID) {
    syscall(SYS_tkill, owner.pid, SIGURG);
  } else {
    kill(owner.type == F_OWNER_PGRP ? -owner.pid : owner.pid, SIGURG);
  }
}

}  // namespace

const Socket::Options& Socket::options() {
  if (!options_) {
    options_ = {(fcntl(fd(), F_GETFL) & O_NONBLOCK) != 0,
                socket_option<int>(fd(), SO_OOBINLINE) != 0, timeout_option(fd(), SO_SNDTIMEO),
                timeout_option(fd(), SO_RCVTIMEO)};
  }
  return *options_;
}

short Socket::kernel_readiness() const {
  pollfd socket{fd(), POLLIN | POLLRDNORM | POLLOUT | POLLWRNORM | POLLPRI | POLLRDHUP};
  poll(&socket, 1, 0);
  return socket.revents;
}

size_t Socket::send_room() const {
  if (phase_ == Phase::kConnecting || phase_ == Phase::kDraining || offering_) return 0;
  return kSendCapacity - std::min(kSendCapacity, queues_.outgoing.size());
}

bool Socket::reads_from_kernel_first() const {
  return !peer_took_over_at_ || record_->received.tcp < *peer_took_over_at_;
}

bool Socket::at_end_of_file() const { return read_shut_ || peer_finished_; }

// Unless it is inline, reading skips the urgent byte. Either way a read stops before it.
size_t Socket::readable_before_mark() {
  const ByteQueue& queue = queues_.incoming;
  return urgent_ && !options().urgent_inline ? urgent_->position - queue.head() : queue.size();
}

bool Socket::is_at_mark() const {
  return urgent_ && urgent_->position == queues_.incoming.head() && !reads_from_kernel_first();
}

uint32_t Socket::readiness() {
  const ByteQueue& queue = queues_.incoming;
  uint32_t events = 0;
  if (phase_ != Phase::kSdp && phase_ != Phase::kSettling) {
    events = static_cast<uint16_t>(kernel_readiness());
    if (phase_ == Phase::kDraining && !queues_.outgoing.empty()) events &= ~kWritable;
    if (phase_ == Phase::kOffering || phase_ == Phase::kAccepted) events &= ~kWritable;
  } else if (reads_from_kernel_first()) {
    events = kernel_readiness() & kReadable;
  }
  if (phase_ == Phase::kSdp && queue.empty()) stream().sink().decline_offer();

  const size_t skipped = urgent_ && readable_before_mark() == 0 ? 1 : 0;
  if (queue.size() > skipped && !reads_from_kernel_first()) events |= kReadable;
  if (urgent_ && !urgent_->read) events |= EPOLLPRI;
  if (at_end_of_file()) events |= kReadable | EPOLLRDHUP | (write_shut_ ? EPOLLHUP : 0U);
  if (write_shut_ || send_room() >= kRoomThatCountsAsWritable) events |= kWritable;
  wants_room_ |= (events & EPOLLOUT) == 0;
  if (wants_room_ && phase_ == Phase::kDraining) watch_for_room();
  return events;
}

ssize_t Socket::count(Guard& guard, unsigned long request) {
  if (!is_managed()) return kAskKernel;
  use(guard);
  catch_up();
  if (phase_ == Phase::kPlain) return kAskKernel;
  int in_kernel = 0;
  if (ioctl(fd(), request, &in_kernel) != 0) return -errno;
  if (request == SIOCATMARK) return urgent_ ? is_at_mark() : in_kernel;
  return in_kernel + static_cast<ssize_t>(request == SIOCINQ ? readable_before_mark()
                                                             : queues_.outgoing.size());
}

void Socket::track_urgent() {
  ByteQueue& queue = queues_.incoming;
  if (phase_ == Phase::kSdp && stream().sink().take_urgent_notice()) raise_urgent_signal(fd());
  if (!queue.urgent()) return urgent_.reset();
  if (urgent_ && urgent_->position == *queue.urgent()) return;
  // An earlier urgent byte becomes ordinary data, unless the reader was about to skip it.
  if (is_at_mark() && !options().urgent_inline) queue.drop(1);
  urgent_ = {*queue.urgent()};
}

void Socket::notify_changes() {
  track_urgent();
  uint32_t events = 0;
  if (std::exchange(announced_tail_, queues_.incoming.tail()) != queues_.incoming.tail()) {
    events |= kReadable | EPOLLPRI;
  }
  if (std::exchange(announced_end_, at_end_of_file()) != at_end_of_file()) events |= EPOLLHUP;
  const bool kernel_writes = phase_ == Phase::kDraining && queues_.outgoing.empty();
  if (wants_room_ && (kernel_writes || send_room() >= kRoomThatCountsAsWritable)) {
    wants_room_ = false;
    events |= kWritable;
  }
  // No epoll set asks for this one. It wakes the threads that wait for zero copy, or for a phase.
  const bool advert_waits = phase_ == Phase::kSdp && stream().sink().has_offer();
  if (offering_ || lending_ || advert_waits || std::exchange(announced_phase_, phase_) != phase_) {
    events |= EPOLLMSG;
  }
  notify(events);
}

void Socket::notify(uint32_t events) {
  for (size_t i = 0; i < observers_.size(); ++i) observers_[i]->on_change(events);
}

}  // namespace weft::sdp
