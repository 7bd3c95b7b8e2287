// Finding peers, taking their links, and seeing them die. Changes take all the lanes.
#pragma once

#include <array>
#include <optional>

#include "os/poller.h"
#include "transport/shm/lane_work.h"
#include "transport/shm/publication.h"

namespace weft::shm {

class Peers {
 public:
  // `capture_file` may be empty.
  Peers(const Publication& self, engine::Device& device, broker::Directory& directory,
        const std::string& capture_file);

  void add_lane(engine::Lane& lane) { lanes_[lane.index()] = std::make_unique<LaneWork>(lane); }
  LaneWork& in(const engine::Lane& lane) const { return *lanes_[lane.index()]; }

  template <class Visit>
  void for_each(Visit visit) const {
    for (size_t index = 0; index < lanes_.size() && lanes_[index]; ++index) {
      for (const auto& peer : lanes_[index]->peers) visit(*peer);
    }
  }

  // These return null if the process is gone, and else a peer with an outbound link from `lane`.
  Peer* reach_owner_of(uint32_t qpn, LaneWork& lane);
  Peer* reach_first_lane_of(broker::NodeId id, LaneWork& lane);
  // For a link that would only be faster. Null also if it would cost a wait, or scarce descriptors.
  Peer* try_to_reach_owner_of(uint32_t qpn, LaneWork& lane);

  bool allows_direct_access(const Peer& peer) const {
    return self_.allows_direct_access() && peer.memory().id != self_.id();
  }

  // Call on_readable() when this is.
  int fd() const { return watched_.fd(); }
  void on_readable();

 private:
  bool affords_wide_rings() const;
  static Peer* find(const LaneWork& lane, broker::NodeId id, uint8_t far_lane);
  Peer& find_or_add(LaneWork& lane, os::Shared<NodeMemory> memory, os::Fd wake, uint8_t far_lane);
  // Links to the lane of that QP, or with none to the first.
  Peer* reach(std::optional<broker::NodeCard> card, LaneWork& lane, std::optional<uint32_t> qpn);
  void accept_links();
  void on_hang_up(Peer& peer);
  void drop_outbound(Peer& peer);
  std::unique_ptr<Tap> make_tap(net::Direction requests);

  const Publication& self_;
  engine::Device& device_;
  broker::Directory& directory_;
  os::Poller watched_;  // The inbox under a null tag, and lifelines under their Peer.
  std::optional<net::CaptureFile> capture_;
  os::Time next_try_{};
  std::array<std::unique_ptr<LaneWork>, engine::kMaxLanes> lanes_;
};

}  // namespace weft::shm
