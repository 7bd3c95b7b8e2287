// A descriptor that one thread or process makes readable to wake another.
#pragma once

#include "os/fd.h"

namespace weft::os {

// None of these calls is a cancellation point, so they are safe under a lock.
class EventFd {
 public:
  EventFd();
  explicit EventFd(Fd fd) : fd_(std::move(fd)) {}

  void signal() const;
  // Makes it unreadable again. Never blocks, whatever O_NONBLOCK says.
  void clear() const;
  // Whether O_NONBLOCK is set. Programs set it themselves on the descriptors that we give them.
  bool nonblocking() const;

  int get() const { return fd_.get(); }
  Fd& fd() { return fd_; }

 private:
  Fd fd_;
};

}  // namespace weft::os
