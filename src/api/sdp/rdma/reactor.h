// Delivers completions, connection events, readable descriptors and deadlines to their handlers.
// Threads that wait for a socket drive it; a thread of its own takes over when they do not.
#pragma once

#include <set>
#include <unordered_map>

#include "api/common/cm.h"
#include "api/sdp/rdma/device.h"
#include "os/clock.h"
#include "os/event_fd.h"

namespace weft::sdp {

// Events name their handler by a number, so that those of a handler that is gone are dropped.
class Handler {
 public:
  Handler() { renumber(); }
  Handler(const Handler&) = delete;
  Handler& operator=(const Handler&) = delete;
  virtual ~Handler();

  uint64_t number() const { return number_; }
  // The context to give an rdma_cm id whose events this handles.
  void* as_context() const { return reinterpret_cast<void*>(number_); }

  // Any of these but on_completion() may destroy any handler. None may throw.
  virtual void on_fd(int /*fd*/, uint32_t /*events*/) {}
  virtual void on_deadline() {}
  virtual void on_cm_event(api::CmEvent& /*event*/) {}
  // A work request's id is its handler's number, times two, plus one for a receive.
  virtual void on_completion(const ibv_wc& /*completion*/) {}
  virtual void after_completions() {}

 protected:
  // Drops every event that is under way.
  void renumber();

 private:
  uint64_t number_ = 0;
};

// Use it only with the Guard held.
class Reactor {
 public:
  // Starts it if need be. Throws os::Error.
  static Reactor& get();
  static Reactor* if_running() { return running_; }
  static BufferPool& pool();
  // In a child of fork(), the parent's thread is gone and its RDMA objects must not be touched.
  static void abandon();

  void watch(int fd, const Handler& handler, uint32_t events, bool again = false);
  void unwatch(int fd);
  // Calls on_deadline() once. A handler may have several deadlines.
  void call_at(os::Time deadline, const Handler& handler);
  void cancel_call(os::Time deadline, const Handler& handler);

  // The first call loads the RDMA libraries.
  rdma_event_channel* cm_channel();
  // In SDP's own port space where the provider has it, else in RDMA_PS_TCP.
  api::CmId create_id(const Handler& handler);
  Device& device(ibv_context* context);

  // Handles waiting completions, with no system call, and says whether there were any.
  bool poll_completions();
  // Handles whatever the watched descriptors have to say.
  void poll_descriptors();

  // A thread that will sleep until a handler wakes it. That may happen before it sleeps.
  class Sleep {
   public:
    Sleep();
    Sleep(const Sleep&) = delete;
    Sleep& operator=(const Sleep&) = delete;
    ~Sleep();

   private:
    Reactor* reactor_;
  };

  int spinners = 0;
  int connections = 0;

 private:
  Reactor();
  void run();
  void arm();
  void take_cm_events();
  void call_due(os::Time now);

  static inline constinit Reactor* running_ = nullptr;

  os::Fd epoll_;
  os::EventFd wake_;
  os::Time wakes_at_{};
  bool set_deadline_lately_ = false;
  std::set<std::pair<os::Time, uint64_t>> deadlines_;
  api::EventChannel cm_channel_;
  std::vector<std::unique_ptr<Device>> devices_;
  uint64_t polls_ = 0;
  uint64_t descriptor_polls_ = 0;
  bool leaves_descriptors_ = false;  // To the program's threads, until the next tick.
  int sleepers_ = 0;
};

inline constexpr auto kSdpPortSpace = static_cast<rdma_port_space>(0x0001);

}  // namespace weft::sdp
