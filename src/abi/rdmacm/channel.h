// Events, and the channels in which they wait. All of it is guarded by the manager's lock.
#pragma once

#include <rdma/rdma_cma.h>

#include <array>
#include <deque>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "broker/protocol/cm_messages.h"
#include "os/event_fd.h"
#include "os/futex.h"

namespace weft::rdmacm {

using broker::Handle;

// Event types that are newer than some of the headers that weft is built with.
inline constexpr int kEventAddrinfoResolved = 16;
inline constexpr int kEventUser = 18;

struct Event {
  Event(int type, int status);

  int type() const;
  void set_type(int type);
  void set_private_data(std::span<const uint8_t> bytes);

  rdma_cm_event abi{};  // First, so that the program's pointer to it is also one to this.
  Handle subject{};
  Handle acknowledged_to{};  // The subject, but for a connection request the listener.
  std::array<uint8_t, sizeof wire::CmMessage::private_data> private_data{};
};

// Its descriptor is readable exactly while it holds an event.
class Channel {
 public:
  Channel() : abi_{readable_.get()} {}

  rdma_event_channel* abi() { return &abi_; }
  bool nonblocking() const { return readable_.nonblocking(); }
  // Changes whenever it stops being empty.
  const os::FutexWord& arrivals() const { return arrivals_; }

  void push(std::unique_ptr<Event> event);
  // Null if there is none.
  std::unique_ptr<Event> pop();
  std::vector<std::unique_ptr<Event>> extract_if(const std::function<bool(const Event&)>& wanted);

  // Threads may be waiting on it still; as on Linux, they wait on.
  void close() { readable_.fd().reset(); }

 private:
  os::EventFd readable_;
  rdma_event_channel abi_;
  os::FutexWord arrivals_{0};
  std::deque<std::unique_ptr<Event>> events_;
};

}  // namespace weft::rdmacm
