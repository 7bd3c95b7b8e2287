// The short way to a synchronous id: rdma_create_ep and its companions.

#include <rdma/rdma_verbs.h>

#include "abi/rdmacm/calls.h"

namespace weft::rdmacm {
namespace {

void destroy_endpoint(rdma_cm_id* id) {
  if (Locked()->find(id) == nullptr) os::fail(EINVAL, "there is no such id");
  if (id->qp != nullptr) rdma_destroy_qp(id);
  if (id->srq != nullptr) rdma_destroy_srq(id);
  destroy_id(id);
}

void set_up_passive(rdma_cm_id* id, const rdma_addrinfo& target, ibv_pd* pd,
                    const ibv_qp_init_attr* qp) {
  bind_address(id, target.ai_src_addr);
  if (pd != nullptr) id->pd = pd;
  if (qp == nullptr) return;
  const Locked manager;
  manager->id(id).qp_for_requests.emplace(*qp).qp_type = id->qp_type;
}

void set_up_active(rdma_cm_id* id, const rdma_addrinfo& target, ibv_pd* pd, ibv_qp_init_attr* qp) {
  resolve_address(id, target.ai_src_len != 0 ? target.ai_src_addr : nullptr, target.ai_dst_addr);
  if (target.ai_route_len != 0) {
    set_option(id, RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, target.ai_route, target.ai_route_len);
    complete(id);
  } else {
    resolve_route(id);
  }
  if (qp == nullptr) return;
  qp->qp_type = id->qp_type;
  create_qp(id, pd, *qp);
}

}  // namespace

WEFT_EXPORT int rdma_create_ep(rdma_cm_id** result, rdma_addrinfo* target, ibv_pd* pd,
                               ibv_qp_init_attr* qp) {
  return abi::minus_one_on_error(__func__, [&] {
    required(result);
    const int type = required(target).ai_qp_type;
    rdma_cm_id* id =
        create_id(nullptr, nullptr, static_cast<rdma_port_space>(target->ai_port_space),
                  type != 0 ? static_cast<ibv_qp_type>(type) : IBV_QPT_RC);
    try {
      if ((target->ai_flags & RAI_PASSIVE) != 0) {
        set_up_passive(id, *target, pd, qp);
      } else {
        set_up_active(id, *target, pd, qp);
      }
    } catch (const std::exception&) {
      destroy_endpoint(id);
      throw;
    }
    *result = id;
  });
}

WEFT_EXPORT void rdma_destroy_ep(rdma_cm_id* id) {
  abi::errno_of(__func__, [&] { destroy_endpoint(id); });
}

WEFT_EXPORT int rdma_get_request(rdma_cm_id* listener, rdma_cm_id** result) {
  return abi::minus_one_on_error(__func__, [&] {
    required(result);
    std::optional<ibv_qp_init_attr> qp;
    {
      const Locked manager;
      const Id& id = manager->id(listener);
      if (!id.synchronous || !id.listening) os::fail(EINVAL, "the id is no synchronous listener");
      qp = id.qp_for_requests;
    }
    drop_held_event(listener);
    rdma_cm_event* event = get_event(listener->channel);
    if (event->listen_id == nullptr) {
      listener->event = event;
      fail_if_event_failed(*event);
      os::fail(EINVAL, "the event is not a connection request");
    }
    rdma_cm_id* id = event->id;
    id->event = event;
    try {
      if (qp) create_qp(id, listener->pd, *qp);
    } catch (const std::exception&) {
      destroy_id(id);
      throw;
    }
    *result = id;
  });
}

}  // namespace weft::rdmacm
