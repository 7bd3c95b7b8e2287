// Reads and writes that the initiator does by itself, so that the target needs no processor.
//
// The initiator publishes a hazard, checks the target's tables by the responder's own rules, and
// copies. The target withdraws a key or a QP from its tables, and then waits out any hazard that
// names it. Whatever is not plainly allowed is left to the ring, where the responder judges it.
#pragma once

#include "engine/qp/queue_pair.h"
#include "transport/shm/link.h"
#include "transport/shm/peer_memory.h"

namespace weft::shm {

class DirectAccess {
 public:
  DirectAccess(NodeMemory& target, Link& link, os::Fd address_space)
      : tables_(target.tables),
        link_(*link.memory),
        memory_(target, std::move(address_space), link.lifeline.get()) {}

  bool suits(const engine::SendRequest& request);

  // Does the whole of `request`, or returns false. The QP's earlier requests must all be placed.
  bool perform(engine::QueuePair& qp, engine::SendRequest& request);

 private:
  bool perform_under_hazard(engine::QueuePair& qp, engine::SendRequest& request);
  engine::QpRecord* open_target(const engine::QueuePair& qp,
                                const engine::SendRequest& request) const;

  engine::Tables& tables_;
  LinkMemory& link_;
  PeerMemory memory_;
};

// The target's side. Each returns once the initiator is not using that key or QP, or is dead.
void await_key_user(const Link& link, uint32_t key);
void await_qp_user(const Link& link, uint32_t qpn);

}  // namespace weft::shm
