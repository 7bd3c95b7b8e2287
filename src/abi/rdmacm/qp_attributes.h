// The QP transitions that an id's connection calls for.
#pragma once

#include "abi/rdmacm/device.h"
#include "abi/rdmacm/id.h"

namespace weft::rdmacm {

struct Transition {
  ibv_qp_attr attributes{};
  int mask = IBV_QP_STATE;

  // Call it without the manager's lock. Does nothing if there is no QP.
  void apply_to(ibv_qp* qp);
};

// `reply` stands in for the connection's own, where that is about to be sent. Throws EINVAL if the
// connection has not got far enough for `state`, or is over.
Transition transition_to(ibv_qp_state state, const Id& id, const Device& device,
                         const wire::CmMessage* reply = nullptr);

// Through INIT and RTR to RTS.
using Ascent = std::array<Transition, 3>;
Ascent ascent_of(const Id& id, const Device& device, const wire::CmMessage* reply = nullptr);

// A UD QP needs nothing from a connection.
Ascent datagram_ascent();

// Flushes the QP, if there is one. Returns 0 or an errno value.
int move_to_error(ibv_qp* qp);

}  // namespace weft::rdmacm
