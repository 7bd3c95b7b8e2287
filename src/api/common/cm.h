// Ownership of rdma_cm objects. Each function throws os::Error with the call's errno value.
#pragma once

#include <rdma/rdma_cma.h>

#include <memory>
#include <optional>
#include <vector>

namespace weft::api {

struct CmDeleter {
  void operator()(rdma_cm_id* id) const { rdma_destroy_id(id); }
  void operator()(rdma_event_channel* channel) const { rdma_destroy_event_channel(channel); }
};

using CmId = std::unique_ptr<rdma_cm_id, CmDeleter>;
using EventChannel = std::unique_ptr<rdma_event_channel, CmDeleter>;

// A copy of an event that is acknowledged already, so that its id may be destroyed at any time.
struct CmEvent {
  rdma_cm_event_type type{};
  int status = 0;
  rdma_cm_id* id = nullptr;  // The receiver owns the new id of a CONNECT_REQUEST.
  rdma_cm_id* listener = nullptr;
  // One of these is filled in, by the id's port space. Their private_data pointers are null.
  rdma_conn_param connection{};
  rdma_ud_param datagram{};
  std::vector<uint8_t> private_data;
};

// Its descriptor is non-blocking.
EventChannel create_event_channel();
CmId create_cm_id(rdma_event_channel* channel, void* context, rdma_port_space space);

// Nothing if no event is waiting.
std::optional<CmEvent> take_cm_event(rdma_event_channel* channel);

// What the connection of `id` asks of a queue pair that enters `state` (INIT, RTR or RTS).
struct QpTransition {
  ibv_qp_attr attributes{};
  int mask = 0;

  QpTransition(rdma_cm_id* id, ibv_qp_state state);
  void apply(ibv_qp* qp);
};

}  // namespace weft::api
