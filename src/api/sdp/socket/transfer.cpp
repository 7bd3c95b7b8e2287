// Reading and writing.
#include <sys/epoll.h>
#include <unistd.h>

#include "api/sdp/socket/socket.h"

namespace weft::sdp {
namespace {

using namespace std::chrono_literals;

// Zero copy makes the caller wait for the peer, so it is for blocking calls that are large enough
// to have waited anyway, and to pay for registering their memory.
constexpr size_t kZeroCopyWrite = 1 << 20;
constexpr size_t kZeroCopyRead = 256 << 10;
constexpr size_t kZeroCopyPiece = 8 << 20;
constexpr os::Duration kZeroCopyPatience = 20ms;
// A server that opens with this much waits a moment for a Hello that may be on its way.
constexpr size_t kBulkGreeting = 16 << 10;
constexpr os::Duration kGreetingHold = 800us;
// The peer starts on the first part of a write while we copy the next.
constexpr size_t kCopyStep = kLargePayload;

constexpr ssize_t kLookAgain = kAskKernel - 1;

os::Time deadline_after(os::Duration timeout) {
  return timeout == os::Duration::zero() ? os::kNever : os::now() + timeout;
}

MutableBytes zero_copy_piece(const Cursor& cursor) {
  return cursor.piece().first(std::min(cursor.piece().size(), kZeroCopyPiece));
}

// As in the kernel, a call that has moved some bytes is not restarted.
bool ends_call(Wait::Signals signals, const Cursor& cursor) {
  return signals >= (cursor.done() > 0 ? Wait::Signals::kRestarting : Wait::Signals::kInterrupting);
}

int error_for(Wait::Result result) { return result == Wait::Result::kTimedOut ? -EAGAIN : -EINTR; }

}  // namespace

// `fill(room)` queues up to `room` bytes. It returns 0 when it has no more, or an error.
template <class Fill>
ssize_t Socket::send_with(Guard& guard, int flags, Fill fill) {
  use(guard);
  std::optional<Wait> wait;
  bool moved_bytes = false;
  for (bool caught_up = false;;) {
    if (closed_) return -EBADF;
    if (!is_managed() || (phase_ == Phase::kDraining && queues_.outgoing.empty()))
      return kAskKernel;
    if (write_shut_) return -EPIPE;
    if (const size_t room = send_room()) {
      const ssize_t more = fill(std::min(room, kCopyStep));
      wrote_lately_ = true;
      ++writes_;
      if (expected_at_door_ && !has_held_ && !holding_ &&
          queues_.outgoing.size() >= kBulkGreeting && record().received.tcp == 0) {
        holding_ = true;
        schedule(hold_ends_, kGreetingHold);
      }
      update();
      if (more <= 0) return more;
      moved_bytes = true;
      if (wait) wait->restart();
      // Credits come back only to a sender that looks.
      if (queues_.outgoing.size() > 4 * kCopyStep) catch_up();
      continue;
    }
    wants_room_ = true;
    if (!std::exchange(caught_up, true)) {
      catch_up();
      continue;
    }
    if ((flags & MSG_DONTWAIT) != 0 || options().nonblocking) return -EAGAIN;
    if (!wait) wait.emplace(guard, deadline_after(options().send_timeout));
    if (const auto result = wait->for_socket(*this, moved_bytes);
        result != Wait::Result::kLookAgain) {
      return error_for(result);
    }
  }
}

ssize_t Socket::send(Guard& guard, Cursor& data, int flags) {
  bool may_offer = data.left() >= kZeroCopyWrite && (flags & (MSG_DONTWAIT | MSG_OOB)) == 0;
  const ssize_t result = send_with(guard, flags, [&](size_t room) -> ssize_t {
    if (may_offer && phase_ == Phase::kSdp && data.piece().size() >= kZeroCopyWrite &&
        !options().nonblocking && options().send_timeout == os::Duration::zero()) {
      const size_t if_all_taken = data.done() + zero_copy_piece(data).size();
      const Wait::Signals signals = offer(guard, data);
      may_offer = data.done() == if_all_taken;
      if (ends_call(signals, data)) return -EINTR;
      return data.left() > 0;
    }
    while (room > 0 && data.left() > 0) {
      const Bytes piece = data.piece().first(std::min(data.piece().size(), room));
      if (piece.data() == nullptr) return -EFAULT;
      queues_.outgoing.append(piece);
      data.advance(piece.size());
      room -= piece.size();
    }
    if ((flags & MSG_OOB) != 0 && data.left() == 0 && data.done() > 0)
      queues_.outgoing.mark_last_urgent();
    return data.left() > 0;
  });
  return result != kAskKernel && data.done() > 0 ? static_cast<ssize_t>(data.done()) : result;
}

ssize_t Socket::send_file(Guard& guard, int file, off_t& offset, size_t size) {
  size_t done = 0;
  const ssize_t result = send_with(guard, 0, [&](size_t room) -> ssize_t {
    if (size == 0) return 0;
    const MutableBytes space = queues_.outgoing.reserve(std::min(room, size - done));
    const ssize_t got = pread(file, space.data(), space.size(), offset);
    const int error = errno;
    queues_.outgoing.commit(std::max<ssize_t>(got, 0));
    if (got <= 0) return got == 0 ? 0 : -(error == ESPIPE || error == EISDIR ? EINVAL : error);
    offset += got;
    done += got;
    return done < size;
  });
  if (done > 0) return static_cast<ssize_t>(done);
  // With nothing to send, the kernel never looks at the socket.
  char byte = 0;
  const bool refused = result == -EPIPE || result == -EAGAIN;
  return refused && (size == 0 || pread(file, &byte, 1, offset) == 0) ? 0 : result;
}

// While the peer can reach the program's buffer no handler may run, since it could jump out of the
// call. So a signal cancels the advert, and is delivered once that is settled.
Wait::Signals Socket::offer(Guard& guard, Cursor& data) {
  if (!stream().source().offer(zero_copy_piece(data))) return Wait::Signals::kNone;
  offering_ = true;
  update();
  Wait wait(guard, os::now() + kZeroCopyPatience);
  size_t taken = 0;
  while (phase_ == Phase::kSdp && !stream().source().offer_settled()) {
    if (std::exchange(taken, offer_taken_) != offer_taken_) {
      wait.restart();
      wait.set_deadline(os::now() + kZeroCopyPatience);
      continue;
    }
    const bool timed_out = wait.for_socket_undisturbed(*this) == Wait::Result::kTimedOut;
    if (phase_ == Phase::kSdp && (timed_out || wait.saw_signal())) {
      stream().source().cancel_offer();
      wait.set_deadline(os::kNever);
      update();
    }
  }
  offering_ = false;
  wants_room_ = true;
  data.advance(phase_ == Phase::kSdp ? stream().source().end_offer() : offer_taken_);
  return wait.deliver_signals();
}

Wait::Signals Socket::lend(Guard& guard, Cursor& room) {
  if (!stream().sink().lend(zero_copy_piece(room))) return Wait::Signals::kNone;
  lending_ = true;
  update();
  Wait wait(guard, os::now() + kZeroCopyPatience);
  while (phase_ == Phase::kSdp && !stream().sink().loan_settled()) {
    const bool timed_out = wait.for_socket_undisturbed(*this) == Wait::Result::kTimedOut;
    if (phase_ == Phase::kSdp && (timed_out || read_shut_ || wait.saw_signal())) {
      stream().sink().cancel_loan();
      wait.set_deadline(os::kNever);
      update();
    }
  }
  lending_ = false;
  notify(EPOLLMSG);
  room.advance(phase_ == Phase::kSdp ? stream().sink().end_loan() : loan_filled_);
  return wait.deliver_signals();
}

ssize_t Socket::receive(Guard& guard, Cursor& room, int flags) {
  use(guard);
  if ((flags & MSG_OOB) != 0) return take_urgent(room, flags);
  const bool peek = (flags & MSG_PEEK) != 0;
  const bool wants_all = (flags & MSG_WAITALL) != 0;
  const auto blocking = [&] { return (flags & MSG_DONTWAIT) == 0 && !options().nonblocking; };
  const auto so_far_or = [&](ssize_t result) {
    return room.done() > 0 ? static_cast<ssize_t>(room.done()) : result;
  };
  bool may_lend = room.left() >= kZeroCopyRead && (flags & (MSG_PEEK | MSG_TRUNC)) == 0;
  if (phase_ > Phase::kUnused && (queues_.incoming.empty() || peek)) catch_up();

  std::optional<Wait> wait;
  while (true) {
    if (closed_) return so_far_or(-EBADF);
    if (peek) room.rewind();
    if (!is_managed() || (phase_ == Phase::kDraining && queues_.incoming.empty()))
      return kAskKernel;
    const size_t before = room.done();
    if (phase_ == Phase::kSdp && !lending_) {
      const bool lends = may_lend && room.piece().size() >= kZeroCopyRead && blocking() &&
                         options().receive_timeout == os::Duration::zero();
      stream().sink().expect_loans(lends);
      if (lends && !at_end_of_file() && !reads_from_kernel_first() &&
          stream().sink().wants_loan()) {
        if (ends_call(lend(guard, room), room)) return so_far_or(-EINTR);
        if (room.left() == 0 || (room.done() > 0 && !wants_all)) return so_far_or(0);
        // An idle reader lends again only to a source that offers.
        if (room.done() == before && phase_ == Phase::kSdp) stream().sink().await_offer();
        continue;
      }
    }
    const ssize_t result = take(room, flags);
    if (result == kLookAgain) continue;
    if (result != -EAGAIN) return so_far_or(result);
    if (room.done() > 0 && !wants_all) return so_far_or(0);
    if (phase_ >= Phase::kDraining && queues_.incoming.empty()) continue;
    if (!blocking()) return so_far_or(-EAGAIN);
    if (!wait) wait.emplace(guard, deadline_after(options().receive_timeout));
    if (room.done() != before && !peek) wait->restart();
    if (const auto woke = wait->for_socket(*this, room.done() > 0);
        woke != Wait::Result::kLookAgain) {
      return so_far_or(error_for(woke));
    }
  }
}

// Takes what is there. Returns -EAGAIN if more could follow, else 0 or an error.
ssize_t Socket::take(Cursor& room, int flags) {
  if (reads_from_kernel_first()) {
    if (const ssize_t result = take_from_kernel(room, flags); result <= 0) return result;
  }
  if (lending_) return -EAGAIN;  // The thread that lent its buffer has the next bytes.
  const bool had_any = !queues_.incoming.empty();
  const ssize_t result = take_from_queue(room, flags);
  const bool ended = at_end_of_file() || (phase_ == Phase::kDraining && had_any &&
                                          (room.done() > 0 || (flags & MSG_PEEK) != 0));
  if (had_any || (phase_ == Phase::kSdp && stream().sink().has_offer())) update();
  return result == -EAGAIN && ended ? 0 : result;
}

// The bytes that the peer sent before it moved to SDP. Returns 1 if they have all been seen.
ssize_t Socket::take_from_kernel(Cursor& room, int flags) {
  if (family_ == Family::kSdp && phase_ < Phase::kSdp) return -EAGAIN;
  if (phase_ == Phase::kConnecting) return -EAGAIN;
  std::vector<iovec> rest = room.rest();
  msghdr message{.msg_iov = rest.data(), .msg_iovlen = rest.size()};
  const ssize_t size = recvmsg(fd(), &message, (flags & (MSG_PEEK | MSG_TRUNC)) | MSG_DONTWAIT);
  if (size < 0 && errno == EAGAIN) return read_shut_ ? 0 : -EAGAIN;
  if (size < 0) return -errno;
  if (size == 0 && !kernel_ended_ && phase_ < Phase::kDraining && !rest.empty()) {
    // The FIN may have followed messages that we have not looked at yet.
    Reactor::get().poll_completions();
    if (phase_ != Phase::kPlain) on_fd(fd(), EPOLLRDHUP);
    return kLookAgain;
  }
  room.advance(size);
  const uint64_t seen = record().received.tcp + size;
  if ((flags & MSG_PEEK) == 0) record().received.tcp = seen;
  notify(0);
  if (size == 0 || room.left() == 0) return 0;
  return peer_took_over_at_ && seen >= *peer_took_over_at_ ? 1 : -EAGAIN;
}

ssize_t Socket::take_from_queue(Cursor& room, int flags) {
  ByteQueue& queue = queues_.incoming;
  uint64_t position = queue.head();
  uint64_t end = queue.tail();
  bool stops_at_mark = false;
  if (urgent_ && (urgent_->position > position || room.done() > 0)) {
    end = urgent_->position;
    stops_at_mark = true;
  } else if (urgent_ && !options().urgent_inline && room.left() > 0) {
    ++position;
  }
  const bool had_bytes = position < end;
  while (position < end && room.left() > 0) {
    const MutableBytes piece = room.piece().first(std::min(room.piece().size(), end - position));
    if ((flags & MSG_TRUNC) == 0) {
      if (piece.data() == nullptr) return -EFAULT;
      queue.copy(position, piece);
    }
    position += piece.size();
    room.advance(piece.size());
  }
  if ((flags & MSG_PEEK) == 0) queue.drop(position - queue.head());
  return (room.left() == 0 && had_bytes) || stops_at_mark ? 0 : -EAGAIN;
}

ssize_t Socket::take_urgent(Cursor& room, int flags) {
  catch_up();
  if (!is_managed() || !urgent_) return kAskKernel;
  if (urgent_->read || options().urgent_inline) return -EINVAL;
  if (kernel_failed_ && !peer_finished_) return -ENOTCONN;
  urgent_->read = (flags & MSG_PEEK) == 0;
  if (room.left() == 0) return 0;
  if ((flags & MSG_TRUNC) == 0) queues_.incoming.copy(urgent_->position, room.piece().first(1));
  notify(0);
  return 1;
}

ssize_t Socket::shutdown(Guard& guard, int how) {
  use(guard);
  catch_up();
  if (phase_ == Phase::kConnecting) become_plain();
  if (!is_managed() || how < SHUT_RD || how > SHUT_RDWR ||
      (phase_ == Phase::kDraining && queues_.outgoing.empty())) {
    return kAskKernel;
  }
  const bool was_over = write_shut_ && peer_finished_ && queues_.outgoing.empty();
  write_shut_ |= how != SHUT_RD;
  read_shut_ |= how != SHUT_WR;
  update();
  notify(EPOLLHUP);
  return was_over ? -ENOTCONN : 0;
}

}  // namespace weft::sdp
