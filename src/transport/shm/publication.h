// What this process publishes. It comes before the device, which keeps its tables here.
#pragma once

#include <vector>

#include "os/event_fd.h"
#include "os/shared_memory.h"
#include "transport/shm/node_memory.h"

namespace weft::shm {

class Publication {
 public:
  Publication(bool direct_access, bool adopt_memory);

  broker::NodeId id() const { return id_; }
  bool allows_direct_access() const { return direct_access_; }
  NodeMemory& memory() const { return *memory_; }
  const os::Fd& memory_fd() const { return memory_fd_; }
  const os::EventFd& wake() const { return wake_; }
  const os::Fd& inbox() const { return inbox_.first; }
  const os::Fd& orders() const { return orders_.first; }
  const os::Fd& arena() const { return arena_; }
  // For broker::Directory, in the order of CardFd.
  std::vector<int> card_fds() const;

 private:
  broker::NodeId id_;
  bool direct_access_;
  os::Fd memory_fd_;
  os::Shared<NodeMemory> memory_;
  os::EventFd wake_;
  std::pair<os::Fd, os::Fd> inbox_;  // The end that we read, and the end for peers.
  std::pair<os::Fd, os::Fd> orders_;
  os::Fd arena_;
  os::Fd address_space_;
};

}  // namespace weft::shm
