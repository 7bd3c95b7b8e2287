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
  EventQueue() = default;
  EventQueue(const EventQueue&) = delete;
  EventQueue& operator=(const EventQueue&) = delete;
  ~EventQueue();

  int fd() const { return readable_.get(); }
  bool nonblocking() const { return readable_.nonblocking(); }
  bool empty() const { return events_.empty(); }

  void push(const Event& event);
  std::optional<Event> take();
  // No more will come. The descriptor stays readable, so that waiters find that out.
  void end();
  bool ended() const { return ended_; }
  // Drops the events of an object that is being destroyed.
  void forget(const Object& subject);
  // The queue is now under another lock, so its waiters must start again.
  void dismiss_waiters();

  // A thread that waits for an event, and may release the engine's lock meanwhile.
  class Waiter {
   public:
    explicit Waiter(EventQueue& queue)
        : queue_(&queue), next_(std::exchange(queue.waiters_, this)) {}
    Waiter(const Waiter&) = delete;
    Waiter& operator=(const Waiter&) = delete;
    ~Waiter();

    // Null once the waiter is dismissed, or the program has destroyed the queue under it.
    EventQueue* queue() const { return queue_; }
    bool dismissed() const { return dismissed_; }

    // If this is set, a new event bumps it and wakes those asleep on it.
    os::FutexWord* sleeps_on = nullptr;

   private:
    friend EventQueue;
    EventQueue* queue_;
    Waiter* next_;
    bool dismissed_ = false;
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
  void wake_waiters();

  os::EventFd readable_;
  bool signalled_ = false;
  bool handing_over_ = false;
  bool ended_ = false;
  std::deque<Event> events_;
  Waiter* waiters_ = nullptr;
};

}  // namespace weft::engine
