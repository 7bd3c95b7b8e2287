// Events that wait for the program, behind a descriptor that is readable while any does.
#pragma once

#include <infiniband/verbs.h>

#include <deque>
#include <optional>

#include "engine/object.h"
#include "os/event_fd.h"
#include "os/futex.h"

namespace weft::engine {

struct Event {
  Object* subject = nullptr;  // Null for an event of the port or the device.
  ibv_async_event details{};  // A completion event fills in only element.cq.
};

class EventQueue {
 public:
  int fd() const { return readable_.get(); }
  bool nonblocking() const { return readable_.nonblocking(); }
  bool empty() const { return events_.empty(); }

  void push(const Event& event);
  std::optional<Event> take();
  // Drops the events of an object that is being destroyed.
  void forget(const Object& subject);

  // For as long as one of these exists, push() bumps its word and wakes those asleep on it.
  class Sleeper {
   public:
    Sleeper(EventQueue& queue, os::FutexWord& word);
    Sleeper(const Sleeper&) = delete;
    Sleeper& operator=(const Sleeper&) = delete;
    ~Sleeper();

   private:
    friend EventQueue;
    EventQueue& queue_;
    os::FutexWord& word_;
    Sleeper* next_;
  };

  // Runs `produce` for a caller who is about to take an event, and takes one. An event that is
  // made and taken here costs no system call.
  template <class Produce>
  std::optional<Event> take_after(Produce produce) {
    handing_over_ = true;
    produce();
    handing_over_ = false;
    return take();
  }

 private:
  void update_descriptor();

  os::EventFd readable_;
  bool signalled_ = false;
  bool handing_over_ = false;
  std::deque<Event> events_;
  Sleeper* sleepers_ = nullptr;
};

}  // namespace weft::engine
