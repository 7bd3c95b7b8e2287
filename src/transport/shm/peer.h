// Another process of the fabric, or this one, and our links with it.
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
struct Outbound {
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
};

class Peer {
 public:
  Peer(engine::Device& device, const os::Fd& node_memory, os::Fd wake, bool is_self)
      : device_(device),
        memory_(node_memory),
        doorbell_(memory_->bell, os::EventFd(std::move(wake))),
        is_self_(is_self) {}

  NodeMemory& memory() const { return *memory_; }
  bool is_self() const { return is_self_; }

  // Either may be missing, until the first QP needs it.
  std::unique_ptr<Outbound> outbound;
  std::unique_ptr<RequestServer> inbound;
  std::unordered_set<Connection*> connections;

  // Does a bounded amount of whatever is waiting.
  transport::Activity progress();

  // To be called after pushing requests. Those to ourselves wait for serve_own_requests().
  void notify() {
    if (is_self_) {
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
  bool has_room_for(const engine::Datagram& datagram);
  void send(const engine::Datagram& datagram);
  // UD never waits on a slow receiver for long: after this time a full ring drops.
  os::Time datagram_deadline() const { return datagram_deadline_; }
  void expire_datagrams();

  void resume_stalled_qps();

 private:
  bool take_responses();
  void serve_own_requests_now();

  engine::Device& device_;
  os::Shared<NodeMemory> memory_;
  Doorbell doorbell_;
  bool is_self_;
  bool own_requests_waiting_ = false;
  bool dropping_datagrams_ = false;
  os::Time datagram_deadline_ = os::kNever;
};

}  // namespace weft::shm
