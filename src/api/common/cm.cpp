#include "api/common/cm.h"

#include "api/common/verbs.h"
#include "os/error.h"

namespace weft::api {
namespace {

struct AcknowledgeEvent {
  void operator()(rdma_cm_event* event) const { rdma_ack_cm_event(event); }
};

template <class Parameters>
Parameters detach_private_data(Parameters parameters, std::vector<uint8_t>& copy) {
  const auto* bytes = static_cast<const uint8_t*>(parameters.private_data);
  if (bytes) copy.assign(bytes, bytes + parameters.private_data_len);
  parameters.private_data = nullptr;
  return parameters;
}

}  // namespace

EventChannel create_event_channel() {
  EventChannel channel(rdma_create_event_channel());
  if (!channel) os::fail_with_errno("create an rdma_cm event channel");
  make_nonblocking(channel->fd);
  return channel;
}

CmId create_cm_id(rdma_event_channel* channel, void* context, rdma_port_space space) {
  rdma_cm_id* id = nullptr;
  os::check(rdma_create_id(channel, &id, context, space), "create an rdma_cm id");
  return CmId(id);
}

std::optional<CmEvent> take_cm_event(rdma_event_channel* channel) {
  rdma_cm_event* taken = nullptr;
  if (rdma_get_cm_event(channel, &taken) != 0) {
    if (errno == EAGAIN || errno == EINTR) return std::nullopt;
    os::fail_with_errno("read an rdma_cm event");
  }
  const std::unique_ptr<rdma_cm_event, AcknowledgeEvent> event(taken);
  CmEvent copy{event->event, event->status, event->id, event->listen_id};
  if (event->id->ps == RDMA_PS_UDP || event->id->ps == RDMA_PS_IPOIB) {
    copy.datagram = detach_private_data(event->param.ud, copy.private_data);
  } else {
    copy.connection = detach_private_data(event->param.conn, copy.private_data);
  }
  return copy;
}

QpTransition::QpTransition(rdma_cm_id* id, ibv_qp_state state) {
  attributes.qp_state = state;
  os::check(rdma_init_qp_attr(id, &attributes, &mask), "get a connection's queue pair attributes");
}

void QpTransition::apply(ibv_qp* qp) {
  check_verb(ibv_modify_qp(qp, &attributes, mask), "change a queue pair's state");
}

}  // namespace weft::api
