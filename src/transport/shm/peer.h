// A lane of another process, or of this one, and the links that one of our lanes has with it.
//
// Any link may carry any QP's records. Those for a QP that is not in our lane wait until we hold
// all.
#pragma once

#include <deque>
#include <memory>
#include <unordered_set>

#include "engine/qp/datagram.h"
#include "transport/activity.h"
#include "transport/shm/direct_access.h"
#include "transport/shm/request_server.h"

namespace weft::shm {

// The initiator's end of a link.
struct alignas(os::kCacheLine) Outbound {
  Outbound(NodeMemory& target, Link new_link, const os::Fd& arena, os::Fd address_space,
           std::unique_ptr<Tap> new_tap)
      : link(std::move(new_link)),
        tap(std::move(new_tap)),
        requests(link.memory->requests, tap.get()),
        responses(link.memory->responses, tap.get()),
        direct(target, link, arena, std::move(address_space)) {}

  Link link;
  std::unique_ptr<Tap> tap;
  Producer<RequestHeader> requests;
  Consumer<ResponseHeader> responses;
  DirectAccess direct;
  std::deque<uint32_t> stalled_qpns;  // They wait for room, and take turns.
  bool dropping_datagrams = false;
  std::optional<uint32_t> datagrams_pushed;  // The ring's count, just after the latest.
  os::Time datagram_deadline = os::kNever;
};

class alignas(os::kCacheLine) Peer {
 public:
  Peer(engine::Device& device, engine::Lane& lane, os::Shared<NodeMemory> memory, os::Fd wake,
       uint8_t far_lane, bool is_itself);

  engine::Lane& lane() const { return lane_; }
  NodeMemory& memory() const { return *memory_; }
  uint8_t far_lane() const { return far_lane_; }
  bool has_in_its_lane(uint32_t qpn) const { return memory_->tables.qps.lane_of(qpn) == far_lane_; }

  // Either may be missing, until the first QP needs it.
  std::unique_ptr<Outbound> outbound;
  std::unique_ptr<RequestServer> inbound;
  std::unordered_set<Connection*> connections;

  // Does a bounded amount of whatever is waiting.
  transport::Activity progress();

  // To be called after pushing requests. Those to our own lane wait for serve_own_requests().
  void notify() {
    if (is_itself_) {
      own_requests_waiting_ = true;
    } else {
      doorbell_.ring();
    }
  }
  // Finishes short work at once, as it takes no other process; leaves the rest to the next poll.
  void serve_own_requests() {
    if (own_requests_waiting_) serve_own_requests_now();
  }

  // Whether the ring has room for `datagram`. If not, its QP is told when there is.
  bool has_room_for(const engine::Datagram& datagram) const;
  void send(const engine::Datagram& datagram);
  // UD never waits on a slow receiver for long: after this time a full ring drops.
  os::Time datagram_deadline() const { return outbound ? outbound->datagram_deadline : os::kNever; }
  void expire_datagrams();

  bool has_taken_datagrams() const;

  bool take_responses();

 private:
  void serve_own_requests_now();
  void resume_stalled_qps();

  engine::Device& device_;
  engine::Lane& lane_;
  os::Shared<NodeMemory> memory_;
  Doorbell doorbell_;
  uint8_t far_lane_;
  bool is_itself_;
  bool own_requests_waiting_ = false;
};

}  // namespace weft::shm
