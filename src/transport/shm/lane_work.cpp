#include "transport/shm/lane_work.h"

#include <algorithm>

#include "transport/shm/connection.h"

namespace weft::shm {

Peer* LaneWork::peer_with(uint32_t qpn) const {
  const auto owner = owners_of_blocks_.find(qpn / broker::kQpnsPerBlock);
  if (owner == owners_of_blocks_.end()) return nullptr;
  for (Peer* peer : owner->second) {
    if (peer->has_in_its_lane(qpn)) return peer;
  }
  return nullptr;
}

void LaneWork::remember(uint32_t qpn, Peer& peer) {
  const auto [owner, is_new] =
      owners_of_blocks_.try_emplace(qpn / broker::kQpnsPerBlock, std::vector{&peer});
  std::vector<Peer*>& lanes = owner->second;
  if (std::find(lanes.begin(), lanes.end(), &peer) == lanes.end()) lanes.push_back(&peer);
}

void LaneWork::forget_route_to(const Peer& peer) {
  for (auto& [block, lanes] : owners_of_blocks_) std::erase(lanes, &peer);
  std::erase_if(owners_of_blocks_, [](const auto& owner) { return owner.second.empty(); });
}

void LaneWork::remove(const Peer& peer) {
  if (&peer == itself) itself = nullptr;
  std::erase_if(peers, [&](const auto& known) { return known.get() == &peer; });
}

bool LaneWork::send(const engine::Datagram& datagram, std::span<Peer* const> receivers) {
  for (Peer* peer : receivers) {
    if (peer->has_room_for(datagram)) continue;
    datagram_deadline_ = std::min(datagram_deadline_, peer->datagram_deadline());
    return false;
  }
  for (Peer* peer : receivers) peer->send(datagram);
  return true;
}

bool LaneWork::run_timers() {
  const os::Time now = os::now();
  if (next_deadline() > now) return false;
  while (!timers.empty() && timers.begin()->first <= now) timers.begin()->second->on_timer();
  if (datagram_deadline_ <= now) {
    datagram_deadline_ = os::kNever;
    for (size_t i = 0; i < peers.size(); ++i) {
      if (peers[i]->datagram_deadline() <= now) peers[i]->expire_datagrams();
      datagram_deadline_ = std::min(datagram_deadline_, peers[i]->datagram_deadline());
    }
  }
  return true;
}

}  // namespace weft::shm
