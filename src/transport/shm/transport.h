// The transport between the processes of one fabric, over shared memory.
#pragma once

#include <memory>
#include <vector>

#include "transport/shm/connection.h"
#include "transport/shm/peers.h"

namespace weft::shm {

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

  LaneWork& in(const engine::Lane& lane) const { return peers_.in(lane); }

  // Called with all the lanes.
  void add_lane(engine::Lane& lane) { peers_.add_lane(lane); }
  // Waits briefly for the lane's UD messages to be taken, so that none sent from another lane
  // overtakes them. False if some are left.
  bool flush_datagrams(const engine::Lane& lane);
  void on_readable() { peers_.on_readable(); }
  void prepare_for_fork();

 private:
  std::vector<Peer*> receivers_of(const engine::DatagramTarget& target, LaneWork& lane);
  void with_peers_stopped(const std::function<void()>& body);

  const Publication& self_;
  engine::Device& device_;
  broker::Directory& directory_;
  Peers peers_;
  ConnectionShare share_;
  SharedRegions shared_regions_;
  std::optional<Adopter> adopter_;
};

}  // namespace weft::shm
