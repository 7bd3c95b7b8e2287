#include "api/common/verbs.h"

#include <fcntl.h>

#include "os/error.h"

namespace weft::api {
namespace {

template <class Object>
std::unique_ptr<Object, VerbsDeleter> own_verbs_object(Object* object, const char* action) {
  if (!object) os::fail_with_errno(action);
  return std::unique_ptr<Object, VerbsDeleter>(object);
}

}  // namespace

void check_verb(int result, const char* action) {
  if (result == 0) return;
  if (result > 0) errno = result;
  os::fail_with_errno(action);
}

void make_nonblocking(int fd) {
  const int flags = os::check(fcntl(fd, F_GETFL), "read a descriptor's flags");
  os::check(fcntl(fd, F_SETFL, flags | O_NONBLOCK), "make a descriptor non-blocking");
}

Ah create_ah(ibv_pd* pd, ibv_ah_attr attributes) {
  return own_verbs_object(ibv_create_ah(pd, &attributes), "create an address handle");
}

CompChannel create_comp_channel(ibv_context* device) {
  auto channel = own_verbs_object(ibv_create_comp_channel(device), "create a completion channel");
  make_nonblocking(channel->fd);
  return channel;
}

Cq create_cq(ibv_context* device, int entries, void* context, ibv_comp_channel* channel,
             int vector) {
  return own_verbs_object(ibv_create_cq(device, entries, context, channel, vector),
                          "create a completion queue");
}

Mr register_memory(ibv_pd* pd, const void* address, size_t length, unsigned access) {
  return own_verbs_object(ibv_reg_mr(pd, const_cast<void*>(address), length, access),
                          "register memory");
}

Mw allocate_mw(ibv_pd* pd, ibv_mw_type type) {
  return own_verbs_object(ibv_alloc_mw(pd, type), "allocate a memory window");
}

Pd allocate_pd(ibv_context* device) {
  return own_verbs_object(ibv_alloc_pd(device), "allocate a protection domain");
}

Qp create_qp(ibv_pd* pd, ibv_qp_init_attr& attributes) {
  return own_verbs_object(ibv_create_qp(pd, &attributes), "create a queue pair");
}

Srq create_srq(ibv_pd* pd, ibv_srq_init_attr& attributes) {
  return own_verbs_object(ibv_create_srq(pd, &attributes), "create a shared receive queue");
}

ibv_device_attr query_device(ibv_context* device) {
  ibv_device_attr attributes{};
  check_verb(ibv_query_device(device, &attributes), "query the device");
  return attributes;
}

bool flush_qp(ibv_qp* qp) {
  ibv_qp_attr attributes{.qp_state = IBV_QPS_ERR};
  return ibv_modify_qp(qp, &attributes, IBV_QP_STATE) == 0;
}

}  // namespace weft::api
