// The transport between the processes of one fabric, over shared memory.
#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "broker/client/directory.h"
#include "os/event_fd.h"
#include "os/poller.h"
#include "transport/activity.h"
#include "transport/shm/connection.h"

namespace weft::shm {

// What this process publishes. It comes before the device, which keeps its tables here.
class Publication {
 public:
  Publication(bool direct_access, bool adopt_memory);

  broker::NodeId id() const { return id_; }
  NodeMemory& memory() const { return *memory_; }
  const os::EventFd& wake() const { return wake_; }
  const os::Fd& orders() const { return orders_.first; }
  // For broker::Directory, in the order of CardFd.
  std::vector<int> card_fds() const;

 private:
  friend class Transport;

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

class Transport {
 public:
  // Its descriptors are watched by `poller` under `tag`: call on_readable() when that fires.
  // `capture_file` may be empty.
  Transport(const Publication& self, engine::Device& device, broker::Directory& directory,
            const std::string& capture_file, os::Poller& poller, uint64_t tag);

  // ---- The transport's part of engine::Host.

  std::unique_ptr<engine::Connection> connect(engine::QueuePair& qp);
  bool send_datagram(const engine::Datagram& datagram);
  engine::ExposedPages expose_pages(uint64_t address, uint64_t length);
  void await_key_users(uint32_t key);
  void await_qp_users(uint32_t qpn);

  // ---- For whoever drives it.

  // Does a bounded amount of what is waiting in the rings, and what is due.
  transport::Activity progress();
  // To be called after the program has posted or changed something.
  void settle() {
    if (self_peer_ != nullptr) self_peer_->serve_own_requests();
  }
  os::Time next_deadline() const;
  void on_readable();
  void prepare_for_fork();

 private:
  Peer* find_peer(broker::NodeId id) const;
  Peer& add_peer(const os::Fd& node_memory, os::Fd wake, broker::NodeId id);
  // These return null if the process is gone, and else a peer with an outbound link.
  Peer* reach_owner_of(uint32_t qpn);
  Peer* reach(std::optional<broker::NodeCard> card);
  const std::vector<Peer*>& receivers_of(const engine::DatagramTarget& target);

  void accept_links();
  void on_hang_up(Peer& peer);
  void bury(Peer& peer);
  bool run_timers();
  void with_peers_stopped(const std::function<void()>& body);
  std::unique_ptr<Tap> make_tap(net::Direction requests);
  bool allows_direct_access(const Peer& peer) const {
    return self_.direct_access_ && !peer.is_self();
  }

  const Publication& self_;
  engine::Device& device_;
  broker::Directory& directory_;
  os::Poller watched_;  // The inbox under a null tag, and lifelines under their Peer.
  ConnectionShare share_;
  SharedRegions shared_regions_;
  std::optional<Adopter> adopter_;
  std::optional<net::CaptureFile> capture_;
  std::vector<std::unique_ptr<Peer>> peers_;
  Peer* self_peer_ = nullptr;
  std::unordered_map<uint32_t, Peer*> owners_of_blocks_;
  std::vector<Peer*> receivers_;             // Kept, so that a UD send allocates nothing.
  os::Time datagram_deadline_ = os::kNever;  // No later than any peer's.
};

}  // namespace weft::shm
