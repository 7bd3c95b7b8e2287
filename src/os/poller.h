// Waiting on many descriptors at once.
#pragma once

#include <sys/epoll.h>

#include <array>
#include <cstdint>
#include <span>

#include "os/clock.h"
#include "os/fd.h"

namespace weft::os {

class Poller {
 public:
  Poller();

  // Readable while anything is ready, so that one poller can watch another.
  int fd() const { return epoll_.get(); }

  // Watches `fd` for `events`, level-triggered. wait() reports it by `tag`.
  void add(int fd, uint64_t tag, uint32_t events = EPOLLIN);
  void change(int fd, uint64_t tag, uint32_t events);
  void remove(int fd);

  // Returns what is ready, or nothing at `deadline` or after a signal. Valid until the next call.
  std::span<const epoll_event> wait(Time deadline);

 private:
  Fd epoll_;
  bool has_nanosecond_wait_ = true;
  std::array<epoll_event, 64> ready_{};
};

}  // namespace weft::os
