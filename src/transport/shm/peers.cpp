#include "transport/shm/peers.h"

#include <algorithm>

#include "os/log.h"
#include "os/thread.h"
#include "os/unix_socket.h"
#include "transport/shm/connection.h"

namespace weft::shm {

Peers::Peers(const Publication& self, engine::Device& device, broker::Directory& directory,
             const std::string& capture_file)
    : self_(self), device_(device), directory_(directory) {
  if (!capture_file.empty()) capture_.emplace(capture_file);
  watched_.add(self.inbox().get(), 0);
  add_lane(device.first_lane());
}

std::unique_ptr<Tap> Peers::make_tap(net::Direction requests) {
  return capture_ ? std::make_unique<Tap>(device_, *capture_, requests) : nullptr;
}

// They are faster, but a process with many peers must not hold megabytes for each.
bool Peers::affords_wide_rings() const {
  constexpr size_t kMostPeers = 3;
  size_t peers = 0;
  for_each([&](const Peer& /*peer*/) { ++peers; });
  return peers <= kMostPeers;
}

Peer* Peers::find(const LaneWork& lane, broker::NodeId id, uint8_t far_lane) {
  for (const auto& peer : lane.peers) {
    if (peer->far_lane() == far_lane && peer->memory().id == id) return peer.get();
  }
  return nullptr;
}

Peer& Peers::find_or_add(LaneWork& lane, os::Shared<NodeMemory> memory, os::Fd wake,
                         uint8_t far_lane) {
  if (Peer* known = find(lane, memory->id, far_lane)) return *known;
  const bool is_itself = memory->id == self_.id() && far_lane == lane.lane.index();
  Peer& peer = *lane.peers.emplace_back(std::make_unique<Peer>(
      device_, lane.lane, std::move(memory), std::move(wake), far_lane, is_itself));
  if (is_itself) lane.itself = &peer;
  return peer;
}

Peer* Peers::reach_owner_of(uint32_t qpn, LaneWork& lane) {
  if (Peer* known = lane.peer_with(qpn)) return known;
  const os::NoCancellation no_cancellation;
  Peer* const peer = reach(directory_.find_owner(qpn / broker::kQpnsPerBlock), lane, qpn);
  if (peer != nullptr) lane.remember(qpn, *peer);
  return peer;
}

Peer* Peers::try_to_reach_owner_of(uint32_t qpn, LaneWork& lane) try {
  if (os::now() < next_try_ || !os::descriptors_are_plentiful()) return nullptr;
  const os::NoCancellation no_cancellation;
  Peer* const peer = reach(directory_.find_owner_briefly(qpn / broker::kQpnsPerBlock), lane, qpn);
  if (peer != nullptr) lane.remember(qpn, *peer);
  return peer;
} catch (const std::exception&) {  // We are short of something, or the broker is.
  next_try_ = os::now() + std::chrono::seconds(1);
  return nullptr;
}

Peer* Peers::reach_first_lane_of(broker::NodeId id, LaneWork& lane) {
  if (Peer* known = find(lane, id, 0); known != nullptr && known->outbound) return known;
  const os::NoCancellation no_cancellation;
  return reach(directory_.find_node(id), lane, std::nullopt);
}

Peer* Peers::reach(std::optional<broker::NodeCard> card, LaneWork& lane,
                   std::optional<uint32_t> qpn) {
  if (!card || card->fds.size() <= kCardArena) return nullptr;
  std::vector<os::Fd>& fds = card->fds;
  fds.resize(kCardAddressSpace + 1);
  os::Shared<NodeMemory> memory(fds[kCardMemory]);
  const uint8_t far_lane = qpn ? memory->tables.qps.lane_of(*qpn) : 0;
  if (Peer* known = find(lane, card->id, far_lane); known != nullptr && known->outbound)
    return known;

  std::optional<Link> link =
      offer_link(fds[kCardInbox], {lane.lane.index(), far_lane}, self_.memory_fd().get(),
                 self_.wake().get(), affords_wide_rings());
  if (!link) return nullptr;
  Peer& peer = find_or_add(lane, std::move(memory), std::move(fds[kCardWake]), far_lane);
  watched_.add(link->lifeline.get(), reinterpret_cast<uintptr_t>(&peer), EPOLLRDHUP);
  peer.outbound =
      std::make_unique<Outbound>(peer.memory(), std::move(*link), fds[kCardArena],
                                 std::move(fds[kCardAddressSpace]), make_tap(net::Direction::kOut));
  if (card->id == self_.id()) accept_links();
  return &peer;
}

void Peers::accept_links() {
  try {
    while (std::optional<Offer> offer = accept_link(self_.inbox())) {
      if (!lanes_[offer->lanes.to]) os::fail(EPROTO, "it names no lane of this process");
      Peer& peer = find_or_add(*lanes_[offer->lanes.to], os::Shared<NodeMemory>(offer->node_memory),
                               std::move(offer->wake), offer->lanes.from);
      // A second link means that the peer has given up the first.
      if (peer.inbound) watched_.remove(peer.inbound->link().lifeline.get());
      watched_.add(offer->link.lifeline.get(), reinterpret_cast<uintptr_t>(&peer), EPOLLRDHUP);
      peer.inbound = std::make_unique<RequestServer>(device_, peer.lane(), std::move(offer->link),
                                                     make_tap(net::Direction::kIn));
      LinkMemory& link = *peer.inbound->link().memory;
      link.direct_allowed = allows_direct_access(peer);
      link.requests.wide = link.responses.wide = link.offered_wide && affords_wide_rings();
      link.accepted = true;
      peer.lane().put_off();  // Its bell may have been rung before it knew of this link.
    }
  } catch (const os::Error& error) {
    os::log(os::LogLevel::kError,
            "cannot accept a link from another process, whose QPs will time out: {}", error.what());
  }
}

void Peers::on_readable() {
  std::vector<Peer*> dead;
  for (const epoll_event& event : watched_.wait(os::Time{})) {
    auto* const peer = reinterpret_cast<Peer*>(event.data.u64);
    if (peer == nullptr) {
      accept_links();
    } else if (std::find(dead.begin(), dead.end(), peer) == dead.end()) {
      dead.push_back(peer);
    }
  }
  for (Peer* peer : dead) on_hang_up(*peer);
}

// A process that lacks what it takes to accept a link closes that one, and lives on.
void Peers::on_hang_up(Peer& peer) {
  accept_links();  // It may have sent and died before we took its link, or have made another.
  const auto has_ended = [&](const Link& link) {
    return !peer.memory().life.alive() || os::peer_has_closed(link.lifeline.get());
  };
  if (peer.inbound && has_ended(peer.inbound->link())) {
    while (peer.progress().worked) {
    }
    watched_.remove(peer.inbound->link().lifeline.get());
    peer.inbound.reset();
  }
  if (peer.outbound && has_ended(peer.outbound->link)) drop_outbound(peer);
  if (!peer.inbound && !peer.outbound) in(peer.lane()).remove(peer);
}

void Peers::drop_outbound(Peer& peer) {
  while (peer.take_responses()) {
  }
  watched_.remove(peer.outbound->link.lifeline.get());
  in(peer.lane()).forget_route_to(peer);
  const std::unique_ptr<Outbound> dropped = std::move(peer.outbound);
  for (Connection* connection : std::exchange(peer.connections, {})) connection->on_peer_death();
  for (const uint32_t qpn : dropped->stalled_qpns) {
    if (engine::QueuePair* qp = device_.qps().find(qpn)) qp->transmit();
  }
}

}  // namespace weft::shm
