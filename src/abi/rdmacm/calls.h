// The steps that several exported functions share. Each takes the manager's lock for itself, and
// throws os::Error.
#pragma once

#include <rdma/rdma_cma.h>

#include <memory>

#include "abi/guard.h"
#include "abi/rdmacm/manager.h"

namespace weft::rdmacm {

template <class Value>
Value& required(Value* pointer) {
  if (pointer == nullptr) os::fail(EINVAL, "a pointer is null");
  return *pointer;
}

// id_calls.cpp
rdma_cm_id* create_id(rdma_event_channel* channel, void* context, rdma_port_space space,
                      ibv_qp_type type);
void destroy_id(rdma_cm_id* id);
void set_option(rdma_cm_id* id, int level, int name, const void* value, size_t size);

// address_calls.cpp
void bind_address(rdma_cm_id* id, const sockaddr* address);
void resolve_address(rdma_cm_id* id, const sockaddr* source, const sockaddr* destination);
void resolve_route(rdma_cm_id* id);

// queue_calls.cpp
void create_qp(rdma_cm_id* id, ibv_pd* pd, ibv_qp_init_attr& attributes);

// event_calls.cpp
// Blocks as read() would.
rdma_cm_event* get_event(rdma_event_channel* channel);
// Acknowledges the event that a synchronous id holds, if any.
void drop_held_event(rdma_cm_id* id);
// If the id is synchronous, waits for its next event, and fails if that tells of a failure.
void complete(rdma_cm_id* id);
void fail_if_event_failed(const rdma_cm_event& event);
// Waits until the program has acknowledged every event that it took for the id.
void await_acknowledgements(rdma_cm_id* id, const char* call);

}  // namespace weft::rdmacm
