// Creating QPs, changing them, and posting to them.
#include "abi/verbs/session.h"
#include "abi/verbs/work_builder.h"

namespace weft::abi {
namespace {

using engine::QueuePair;

ibv_qp* create_extended_qp(ibv_context* context, ibv_qp_init_attr_ex* request) {
  return creation("ibv_create_qp", context, [&](Context& owner) {
    const bool builds =
        (required(request, "qp_init_attr").comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) != 0;
    runtime::Doubts& doubts = Node::of(&owner.context).doubts();
    try {
      QueuePair& qp =
          builds ? owner.create<BuilderQp>(*request) : owner.create<QueuePair>(*request);
      request->cap = qp.capacity();
      doubts.note_qp_made();
      return &qp.qp_base;
    } catch (const os::QuietError& error) {
      doubts.note_qp_refused(error.what());
      throw;
    }
  });
}

[[gnu::flatten]] int post_sends(ibv_qp* qp, ibv_send_wr* list, ibv_send_wr** refused) {
  return data_path("ibv_post_send", qp->context, QueuePair::of(qp), list, refused, [&] {
    engine::Requester& requester = QueuePair::of(qp).requester();
    const int error = post_each(
        list, refused, [&](const ibv_send_wr& request) { return requester.stage(request); });
    requester.commit();
    return error;
  });
}

[[gnu::flatten]] int post_receives(ibv_qp* qp, ibv_recv_wr* list, ibv_recv_wr** refused) {
  return data_path("ibv_post_recv", qp->context, QueuePair::of(qp), list, refused, [&] {
    engine::Responder& responder = QueuePair::of(qp).responder();
    const int error = post_each(
        list, refused, [&](const ibv_recv_wr& request) { return responder.post(request); });
    if (error == ENOMEM)
      Node::of(qp->context).doubts().note_receive_queue_full(responder.queue().depth());
    return error;
  });
}

int bind_type_1_window(ibv_qp* qp, ibv_mw* window, ibv_mw_bind* bind) {
  ibv_send_wr request{
      .wr_id = bind->wr_id, .opcode = IBV_WR_BIND_MW, .send_flags = bind->send_flags};
  request.bind_mw = {window, ibv_inc_rkey(window->rkey), bind->bind_info};
  return data_path("ibv_bind_mw", qp->context, QueuePair::of(qp), [&] {
    engine::Requester& requester = QueuePair::of(qp).requester();
    if (const int error = requester.stage(request, IBV_MW_TYPE_1)) return error;
    window->rkey = request.bind_mw.rkey;
    requester.commit();
    return 0;
  });
}

// What peers sent before a call must have its effect before the call does.
QueuePair& caught_up(ibv_qp* qp) {
  Node::of(qp->context).catch_up();
  return QueuePair::of(qp);
}

}  // namespace

WEFT_EXPORT ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* qp_init_attr) {
  if (qp_init_attr == nullptr) return create_extended_qp(context_of(pd), nullptr);
  const ibv_qp_init_attr& basic = *qp_init_attr;
  ibv_qp_init_attr_ex request{basic.qp_context, basic.send_cq,       basic.recv_cq,
                              basic.srq,        basic.cap,           basic.qp_type,
                              basic.sq_sig_all, IBV_QP_INIT_ATTR_PD, pd};
  ibv_qp* const qp = create_extended_qp(context_of(pd), &request);
  qp_init_attr->cap = request.cap;
  return qp;
}

WEFT_EXPORT ibv_qp_ex* ibv_qp_to_qp_ex(ibv_qp* qp) {
  return qp != nullptr ? dynamic_cast<BuilderQp*>(&QueuePair::of(qp)) : nullptr;
}

WEFT_EXPORT int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask) {
  return control(__func__, qp, [&](Context& /*owner*/) {
    caught_up(qp).modify(required(attr, "attr"), attr_mask);
  });
}

WEFT_EXPORT int ibv_query_qp(ibv_qp* qp, ibv_qp_attr* attr, int /*attr_mask*/,
                             ibv_qp_init_attr* init_attr) {
  return control(__func__, qp, [&](Context& /*owner*/) {
    caught_up(qp).query(required(attr, "attr"), required(init_attr, "init_attr"));
  });
}

// Only the tail of a write is sure to land last, and this asks about every byte.
WEFT_EXPORT int ibv_query_qp_data_in_order(ibv_qp* /*qp*/, ibv_wr_opcode /*op*/,
                                           uint32_t /*flags*/) {
  return 0;
}

WEFT_EXPORT int ibv_destroy_qp(ibv_qp* qp) {
  return destroy_object(__func__, context_of(qp), qp != nullptr ? &QueuePair::of(qp) : nullptr);
}

WEFT_EXPORT int ibv_attach_mcast(ibv_qp* qp, const ibv_gid* gid, uint16_t /*lid*/) {
  return control(__func__, qp, [&](Context& owner) {
    owner.device().attach_multicast(caught_up(qp),
                                    os::IpAddress::from_bytes(&required(gid, "gid")));
  });
}

WEFT_EXPORT int ibv_detach_mcast(ibv_qp* qp, const ibv_gid* gid, uint16_t /*lid*/) {
  return control(__func__, qp, [&](Context& owner) {
    owner.device().detach_multicast(caught_up(qp),
                                    os::IpAddress::from_bytes(&required(gid, "gid")));
  });
}

void install_queue_pair_operations(Context& context) {
  context.create_qp_ex = create_extended_qp;
  context.context.ops.post_send = post_sends;
  context.context.ops.post_recv = post_receives;
  context.context.ops.bind_mw = bind_type_1_window;
}

}  // namespace weft::abi
