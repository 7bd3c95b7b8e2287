#include "abi/rdmacm/rsocket/queues.h"

#include "abi/rdmacm/rsocket/service.h"
#include "os/error.h"

namespace weft::rdmacm {

void check_cm(int result, const char* action) {
  if (result != 0) os::fail_with_errno(action);
}

Owned<ibv_mr> register_memory(void* address, size_t size, int access) {
  return Owned<ibv_mr>(
      check_verb(verbs().reg_mr(socket_service().pd(), address, size, access), "register memory"));
}

// Left uninitialised, so that pages cost nothing until they are used.
RegisteredBuffer::RegisteredBuffer(size_t size, int access)
    : bytes_(new std::byte[size]), region_(register_memory(bytes_.get(), size, access)) {}

Queues::Queues(ibv_qp_type type, uint32_t sends, uint32_t receives, void* context) {
  const SocketService& service = socket_service();
  cq_.reset(check_verb(verbs().create_cq(service.pd()->context, static_cast<int>(sends + receives),
                                         context, service.completion_channel(), 0),
                       "create a completion queue"));
  ibv_qp_init_attr attributes{.send_cq = cq_.get(),
                              .recv_cq = cq_.get(),
                              .cap = {sends, receives, 1, 1, 0},
                              .qp_type = type,
                              .sq_sig_all = 1};
  qp_.reset(check_verb(verbs().create_qp(service.pd(), &attributes), "create a QP"));
}

void Queues::follow(rdma_cm_id* id, ibv_qp_state state) {
  ibv_qp_attr attributes{.qp_state = state};
  int mask = 0;
  check_cm(rdma_init_qp_attr(id, &attributes, &mask), "connect the QP");
  check_verb(verbs().modify_qp(qp(), &attributes, mask), "connect the QP");
}

void Queues::post_send(ibv_send_wr request, ibv_sge data) {
  request.sg_list = &data;
  request.num_sge = data.length != 0 ? 1 : 0;
  ibv_send_wr* refused = nullptr;
  check_verb(ibv_post_send(qp(), &request, &refused), "post a send");
}

void Queues::post_receive(uint64_t id, ibv_sge space) {
  ibv_recv_wr request{id | kReceiveBit, nullptr, &space, space.length != 0 ? 1 : 0};
  ibv_recv_wr* refused = nullptr;
  check_verb(ibv_post_recv(qp(), &request, &refused), "post a receive");
}

std::span<const ibv_wc> Queues::poll() {
  const int count = ibv_poll_cq(cq_.get(), static_cast<int>(polled_.size()), polled_.data());
  if (count < 0) os::fail(EIO, "the completion queue has failed");
  return {polled_.data(), static_cast<size_t>(count)};
}

}  // namespace weft::rdmacm
