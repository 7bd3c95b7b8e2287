#include "os/poller.h"

#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "os/error.h"
#include "os/valgrind.h"

namespace weft::os {

Poller::Poller() : epoll_(check(epoll_create1(EPOLL_CLOEXEC), "create an epoll descriptor")) {
  epoll_.close_on_fork();
  has_nanosecond_wait_ = !runs_under_valgrind();  // It would warn that it lacks the call.
}

// These bypass the C library, whose functions the SDP preload replaces.
void Poller::add(int fd, uint64_t tag, uint32_t events) {
  epoll_event event{events, {.u64 = tag}};
  check(syscall(SYS_epoll_ctl, epoll_.get(), EPOLL_CTL_ADD, fd, &event), "watch a descriptor");
}

void Poller::change(int fd, uint64_t tag, uint32_t events) {
  epoll_event event{events, {.u64 = tag}};
  check(syscall(SYS_epoll_ctl, epoll_.get(), EPOLL_CTL_MOD, fd, &event), "watch a descriptor");
}

void Poller::remove(int fd) { syscall(SYS_epoll_ctl, epoll_.get(), EPOLL_CTL_DEL, fd, nullptr); }

std::span<const epoll_event> Poller::wait(Time deadline) {
  timespec left{};
  if (deadline != kNever) left = to_timespec(std::max(deadline - now(), Duration::zero()));
  timespec* timeout = deadline == kNever ? nullptr : &left;

  long count = -1;
  if (has_nanosecond_wait_) {
    count =
        syscall(SYS_epoll_pwait2, epoll_.get(), ready_.data(), ready_.size(), timeout, nullptr, 0L);
    // Kernels before 5.11 lack the call, and some seccomp filters refuse it.
    has_nanosecond_wait_ = count >= 0 || errno == EINTR;
  }
  if (!has_nanosecond_wait_) {
    pollfd readable{epoll_.get(), POLLIN, 0};
    syscall(SYS_ppoll, &readable, 1, timeout, nullptr, 0L);
    count = syscall(SYS_epoll_pwait, epoll_.get(), ready_.data(), ready_.size(), 0, nullptr, 0L);
  }
  return {ready_.data(), static_cast<size_t>(std::max(count, 0L))};
}

}  // namespace weft::os
