// What a lane's progress thread sleeps on. Peers reach it through shm::Doorbell.
#pragma once

#include <span>

#include "os/event_fd.h"
#include "os/futex.h"
#include "os/poller.h"

namespace weft::runtime {

class Alarm {
 public:
  static constexpr uint64_t kTag = 0;

  virtual ~Alarm() = default;
  virtual void ring() = 0;
  // What is ready, with kTag for the alarm itself. It is empty if nothing but the deadline is.
  virtual std::span<const epoll_event> wait(os::Time deadline) = 0;
};

// The first lane's thread watches the process's descriptors too.
class PollerAlarm final : public Alarm {
 public:
  PollerAlarm(os::Poller& poller, const os::EventFd& wake) : poller_(poller), wake_(wake) {
    poller_.add(wake_.get(), kTag, EPOLLIN | EPOLLET);  // So it never has to be read.
  }

  void ring() override { wake_.signal(); }
  std::span<const epoll_event> wait(os::Time deadline) override { return poller_.wait(deadline); }

 private:
  os::Poller& poller_;
  const os::EventFd& wake_;
};

// Other lanes' threads sleep on a futex, which needs no descriptor.
class FutexAlarm final : public Alarm {
 public:
  explicit FutexAlarm(os::FutexWord& word) : word_(word) {}

  void ring() override { os::futex_bump_and_wake(word_); }
  std::span<const epoll_event> wait(os::Time deadline) override {
    static constexpr epoll_event kRung{EPOLLIN, {.u64 = kTag}};
    if (const os::Time now = os::now(); deadline > now)
      os::futex_wait_for(word_, heard_, deadline - now);
    const uint32_t before = std::exchange(heard_, word_.load());
    return {&kRung, before != heard_ ? 1U : 0U};
  }

 private:
  os::FutexWord& word_;
  uint32_t heard_ = 0;
};

}  // namespace weft::runtime
