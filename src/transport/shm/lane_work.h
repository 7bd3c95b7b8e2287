// The transport's part of one lane: its peers and its timers.
#pragma once

#include <memory>
#include <set>
#include <unordered_map>
#include <vector>

#include "transport/shm/peer.h"

namespace weft::shm {

class alignas(2 * os::kCacheLine) LaneWork {
 public:
  explicit LaneWork(engine::Lane& lane) : lane(lane) {}

  // Does a bounded amount of what is waiting in the rings, and what is due.
  transport::Activity progress() {
    transport::Activity activity;
    // By index: a QP that resumes may reach a new peer.
    for (size_t i = 0; i < peers.size(); ++i) activity |= peers[i]->progress();
    if (next_deadline() != os::kNever) activity.worked |= run_timers();
    return activity;
  }
  // To be called after the program has posted or changed something.
  void settle() const {
    if (itself != nullptr) itself->serve_own_requests();
  }
  os::Time next_deadline() const {
    return timers.empty() ? datagram_deadline_
                          : std::min(datagram_deadline_, timers.begin()->first);
  }

  // The peer, with an outbound link, in whose lane that QP now is; or null if none is known.
  Peer* peer_with(uint32_t qpn) const;
  void remember(uint32_t qpn, Peer& peer);
  void forget_route_to(const Peer& peer);
  void remove(const Peer& peer);

  // Sends to all of `receivers` or, if one has no room, to none.
  bool send(const engine::Datagram& datagram, std::span<Peer* const> receivers);

  engine::Lane& lane;
  std::vector<std::unique_ptr<Peer>> peers;
  Peer* itself = nullptr;
  using Timers = std::set<std::pair<os::Time, Connection*>>;
  Timers timers;

 private:
  bool run_timers();

  // For each block of QP numbers, lanes of its owner. No list is empty.
  std::unordered_map<uint32_t, std::vector<Peer*>> owners_of_blocks_;
  os::Time datagram_deadline_ = os::kNever;  // No later than any peer's.
};

}  // namespace weft::shm
