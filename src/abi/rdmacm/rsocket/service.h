// The process's rsockets, and the thread that connects them and wakes their sleepers.
#pragma once

#include <memory>
#include <mutex>
#include <unordered_map>

#include "abi/rdmacm/rsocket/socket.h"
#include "os/poller.h"

namespace weft::rdmacm {

class SocketService {
 public:
  SocketService();

  ibv_pd* pd() const { return pd_; }
  rdma_event_channel* event_channel() const { return events_.get(); }
  ibv_comp_channel* completion_channel() const { return completions_.get(); }

  // From enrol() until withdraw(), the socket hears of its events.
  void enrol(const std::shared_ptr<Socket>& socket);
  void withdraw(const Socket& socket);

  // Gives the socket a descriptor, which only reserves its number.
  int install(os::EventFd descriptor, const std::shared_ptr<Socket>& socket);
  // Both are null if it is not an rsocket.
  std::shared_ptr<Socket> find(int descriptor);
  std::shared_ptr<Socket> uninstall(int descriptor);

 private:
  std::shared_ptr<Socket> enrolled(const void* context);
  void run();
  bool deliver_cm_event();
  bool deliver_completion_event();

  ibv_pd* pd_;
  std::unique_ptr<rdma_event_channel, void (*)(rdma_event_channel*)> events_;
  std::unique_ptr<ibv_comp_channel, int (*)(ibv_comp_channel*)> completions_;
  os::Poller poller_;

  std::mutex mutex_;
  uintptr_t last_context_ = 0;
  std::unordered_map<const void*, std::shared_ptr<Socket>> enrolled_;
  std::unordered_map<int, std::pair<os::EventFd, std::shared_ptr<Socket>>> installed_;
};

SocketService& socket_service();
// Null if it is not an rsocket. Starts nothing.
std::shared_ptr<Socket> find_socket(int descriptor);

// Closes a descriptor from repoll_create(). Returns whether it was one.
bool close_poll_set(int descriptor);

}  // namespace weft::rdmacm
